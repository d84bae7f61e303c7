// orlop volume adopt, and orlop snapshot adopt.
#include "tasks/adopt.h"

#include <stdio.h>

#include "base/str.h"
#include "cli/remote.h"
#include "cli/table.h"
#include "kube/name.h"
#include "model/kinds.h"

enum { DEFAULT_TIMEOUT_MS = 60 * 1000 };

struct adopt_run {
    struct kube_sync *api;
    const char *socket, *store_id;
    struct record_owner claim; // from --claim
    int64_t timeout_ms;
    struct json *volumes, *snapshots, *named, *pvs, *contents;
    struct json *results;
    bool failed;
};

static int ask(const struct adopt_run *adoption, const char *method, const char *name,
               struct json **ret, struct err *err)
{
    struct arena *arena = adoption->api->arena;
    return remote_call(adoption->socket, method, json_build(arena, "{name: %s}", name), arena, ret,
                       err);
}

// 1 if the daemon can tell orphans now.
static int is_caught_up(struct adopt_run *adoption, struct err *err)
{
    struct json *status;
    if (ask(adoption, "status", NULL, &status, err) < 0)
        return err_code(err);
    adoption->store_id = json_get_string(status, "storeId");
    return json_get_bool(status, "store.orphansKnown");
}

static int read_items(struct adopt_run *adoption, enum item_kind kind, const char *name,
                      struct err *err)
{
    const char *method = kind == ITEM_VOLUME ? "volume.show" : "snapshot.show";
    if (ask(adoption, "volume.list", NULL, &adoption->volumes, err) < 0 ||
        ask(adoption, "snapshot.list", NULL, &adoption->snapshots, err) < 0 ||
        (name && ask(adoption, method, name, &adoption->named, err) < 0))
        return err_code(err);
    adoption->volumes = json_member(adoption->volumes, "volumes");
    adoption->snapshots = json_member(adoption->snapshots, "snapshots");
    return 0;
}

// Right after a loss the daemon may be catching up, and meanwhile calls nothing an orphan. Its
// watches can drop at any moment, so it is asked both before and after the items are read.
static int look_around(struct adopt_run *adoption, enum item_kind kind, const char *name,
                       struct err *err)
{
    struct kube_sync *api = adoption->api;
    struct kube_wait wait = kube_wait_for(adoption->timeout_ms);
    do {
        if (ask(adoption, "volume.list", NULL, &adoption->volumes, err) < 0 ||
            kube_sync_list(api, kube_sync_list_path(api, &pv_kind, NULL), PV_FIELDS, &adoption->pvs,
                           err) < 0)
            return err_code(err);
        int r = is_caught_up(adoption, err);
        if (r > 0)
            r = read_items(adoption, kind, name, err) < 0 ? err_code(err)
                                                          : is_caught_up(adoption, err);
        if (r < 0)
            return r;
        if (r > 0)
            return kube_sync_list(api, kube_sync_list_path(api, &content_kind, NULL),
                                  CONTENT_FIELDS, &adoption->contents, err);
    } while (kube_wait_pause(&wait));
    return err_set(err, -ETIMEDOUT,
                   "the daemon has not caught up with the cluster; see `orlop status`");
}

// `outcome` is as adopt.h returns it.
static void note(struct adopt_run *adoption, const char *kind, const struct json *item,
                 const char *key, int outcome, const struct err *err)
{
    adoption->failed |= outcome < 0;
    json_append(adoption->results,
                json_build(adoption->api->arena,
                           "{kind: %s, id: %s, name: %s, result: %s, message: %s}", kind,
                           json_get_string(item, "id"), key,
                           outcome < 0 ? "Failed"
                           : outcome   ? "Adopted"
                                       : "Unchanged",
                           outcome < 0 ? err->msg : NULL));
}

static void take_snapshot(struct adopt_run *adoption, const struct json *item, bool was_named)
{
    struct err err;
    const char *key = NULL;
    int r = adopt_snapshot(adoption->api, item, adoption->contents, adoption->claim.namespace,
                           was_named, &key, &err);
    if (r != 0 || was_named)
        note(adoption, "snapshot", item, key, r, &err);
}

static int take_volume(struct adopt_run *adoption, const struct json *item)
{
    struct err err;
    struct prebinding binding = {0};
    int r = adopt_volume(adoption->api, item, adoption->store_id, adoption->pvs, adoption->claim,
                         &binding, &err);
    if (r > 0 && prebind_await(adoption->api, &binding, adoption->timeout_ms, &err) < 0)
        r = err_code(&err);
    const struct record_owner *claim = &binding.volume.owner;
    note(adoption, "volume", item, kube_key(adoption->api->arena, claim->namespace, claim->name), r,
         &err);
    return r;
}

static bool shares_its_name(const struct adopt_run *adoption, const struct json *item)
{
    JSON_FOREACH (other, adoption->volumes)
        if (other != item && json_get_bool(other, "lost") &&
            str_eq(json_get_string(other, "claim.name"), json_get_string(item, "claim.name")) &&
            str_eq(json_get_string(other, "claim.namespace"),
                   json_get_string(item, "claim.namespace")))
            return true;
    return false;
}

// A manifest that is applied again still has the dataSource that its volume once came from. With
// any other, the claim is a deliberate restore, and only a person can say which data it is to get.
static int check_no_other_source(const struct adopt_run *adoption, const struct json *item,
                                 struct err *err)
{
    const struct record_owner owner = {.namespace = json_get_string(item, "claim.namespace"),
                                       .name = json_get_string(item, "claim.name")};
    struct json *claim;
    if (kube_sync_find(adoption->api, prebind_claim_path(adoption->api->arena, &owner), &claim,
                       err) < 0)
        return err_code(err);
    const struct json *wanted = json_get(claim, "spec.dataSourceRef");
    if (!wanted)
        wanted = json_get(claim, "spec.dataSource");
    if (!wanted || json_get(claim, "spec.volumeName"))
        return 0;
    bool of_snapshot = str_eq(json_get_string(wanted, "kind"), snapshot_kind.kind);
    const char *name = json_get_string(wanted, "name"),
               *origin = json_get_string(item, "source.id");
    bool name_is_taken = false;
    JSON_FOREACH (other, of_snapshot ? adoption->snapshots : adoption->volumes) {
        const struct json *its = json_member(other, of_snapshot ? "volumeSnapshot" : "claim");
        bool has_name = str_eq(json_get_string(its, "name"), name) &&
                        str_eq(json_get_string(its, "namespace"), owner.namespace);
        if (str_eq(json_get_string(other, "id"), origin) && has_name)
            return 0;
        name_is_taken |= has_name;
    }
    // Its origin may have been deleted since, and then no other data is on offer.
    if (origin && !name_is_taken)
        return 0;
    return err_set(err, -EEXIST,
                   "its claim asks for the data of %s %s; adopt this volume by its id if the claim "
                   "is to get it, or annotate the claim with " RECOVERY_ANNOTATION
                   "=" RECOVERY_START_EMPTY " to have the other",
                   json_get_string(wanted, "kind"), name);
}

static void take_all(struct adopt_run *adoption)
{
    static const struct err ambiguous = {
        -EINVAL, "several lost volumes have served its claim; choose one by its id"};
    JSON_FOREACH (item, adoption->volumes) {
        if (!json_get_bool(item, "lost"))
            continue;
        struct err err;
        if (shares_its_name(adoption, item))
            note(adoption, "volume", item, NULL, ambiguous.code, &ambiguous);
        else if (check_no_other_source(adoption, item, &err) < 0)
            note(adoption, "volume", item, NULL, err.code, &err);
        else
            take_volume(adoption, item);
    }
    JSON_FOREACH (item, adoption->snapshots)
        take_snapshot(adoption, item, false);
}

static void take_named(struct adopt_run *adoption, enum item_kind kind)
{
    const struct json *item = adoption->named;
    if (kind == ITEM_SNAPSHOT)
        take_snapshot(adoption, item, true);
    else if (take_volume(adoption, item) >= 0)
        JSON_FOREACH (snapshot, json_member(item, "snapshots"))
            take_snapshot(adoption, snapshot, false);
}

static void show(const struct json *result, struct arena *arena)
{
    const struct json *items = json_member(result, "items");
    struct table table = {.arena = arena};
    table_add(&table, "KIND", "ID", "NAME", "RESULT");
    JSON_FOREACH (item, items)
        table_add(&table, json_get_string(item, "kind"), json_get_string(item, "id"),
                  json_get_string(item, "name"), json_get_string(item, "result"));
    if (json_first(items))
        table_print(&table);
    else
        puts("Nothing on this node is waiting to be adopted.");
}

static int read_flags(const struct invocation *invocation, struct arena *arena,
                      struct adopt_run *adoption, struct err *err)
{
    const char *claim = flag_value(invocation, "claim"), *name = command_operands(invocation)[0];
    if (!name == !flag_value(invocation, "all"))
        return err_set(err, -EINVAL, "name one volume from `orlop volume list`, or give --all");
    if (claim) {
        const char *slash = strchr(claim, '/');
        adoption->claim.namespace = arena_strndup(arena, claim, strcspn(claim, "/"));
        adoption->claim.name = slash ? slash + 1 : "";
        if (!name || !kube_is_label_name(adoption->claim.namespace) ||
            !kube_is_name(adoption->claim.name))
            return err_set(err, -EINVAL, "--claim takes NAMESPACE/NAME, and goes with one volume");
    }
    if (flag_duration(invocation, "timeout", &adoption->timeout_ms, err) < 0 ||
        remote_socket(invocation, arena, &adoption->socket, err) < 0)
        return err_code(err);
    return remote_api(invocation, arena, adoption->api, err);
}

static enum exit_status run(const struct invocation *invocation, enum item_kind kind)
{
    auto_arena struct arena arena = {0};
    auto_kube_sync struct kube_sync api = {0};
    struct adopt_run adoption = {
        .api = &api, .timeout_ms = DEFAULT_TIMEOUT_MS, .results = json_new(&arena, JSON_ARRAY)};
    const char *name = command_operands(invocation)[0];
    struct err err;
    if (read_flags(invocation, &arena, &adoption, &err) < 0)
        return command_fail(EXIT_USAGE, "%s", err.msg);
    if (look_around(&adoption, kind, name, &err) < 0)
        return command_fail(EXIT_FAILED, "%s", err.msg);
    if (name)
        take_named(&adoption, kind);
    else
        take_all(&adoption);
    remote_print(invocation, json_build(&arena, "{items: %p}", adoption.results), show);
    JSON_FOREACH (item, adoption.results)
        if (json_member(item, "message"))
            command_fail(EXIT_FAILED, "%s: %s", json_get_string(item, "id"),
                         json_get_string(item, "message"));
    return adoption.failed ? EXIT_FAILED : EXIT_DONE;
}

static enum exit_status run_for_volume(const struct invocation *invocation)
{
    return run(invocation, ITEM_VOLUME);
}

static enum exit_status run_for_snapshot(const struct invocation *invocation)
{
    return run(invocation, ITEM_SNAPSHOT);
}

const struct command volume_adopt_command = {
    .name = "volume adopt",
    .summary = "give a forgotten volume and its snapshots back to their claim",
    .description =
        "Makes the objects that the cluster has lost: the PersistentVolume, the claim and its\n"
        "namespace unless they are there, and a VolumeSnapshot for each orphaned snapshot.\n"
        "VOLUME is an id or NAMESPACE/CLAIM. It changes no data, and may be repeated.",
    .flags =
        (const struct flag[]){
            {"all", 0, NULL, "every lost volume and orphaned snapshot of this node"},
            {"claim", 0, "NAMESPACE/NAME", "give it to this claim, not to its own"},
            {"timeout", 0, "DURATION", "for each claim to be bound (default: 60s)"},
            REMOTE_API_FLAG,
            REMOTE_FLAGS,
            {0}},
    .run = run_for_volume,
    .operands = "[VOLUME]",
    .most_operands = 1,
};

const struct command snapshot_adopt_command = {
    .name = "snapshot adopt",
    .summary = "give an orphaned snapshot a VolumeSnapshot again",
    .flags = (const struct flag[]){REMOTE_API_FLAG, REMOTE_FLAGS, {0}},
    .run = run_for_snapshot,
    .operands = "SNAPSHOT",
    .fewest_operands = 1,
    .most_operands = 1,
};
