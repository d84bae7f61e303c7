#include "cli/adopt_run.h"

#include <stdio.h>

#include "base/str.h"
#include "cli/table.h"
#include "kube/name.h"
#include "model/kinds.h"
#include "tasks/adopt.h"

enum { DEFAULT_TIMEOUT_MS = 60 * 1000 };

int adopt_run_begin(const struct invocation *invocation, struct arena *arena, struct kube_sync *api,
                    struct adopt_run *ret, struct err *err)
{
    *ret = (struct adopt_run){.api = api,
                              .timeout_ms = DEFAULT_TIMEOUT_MS,
                              .results = json_new(arena, JSON_ARRAY),
                              .success = "Adopted"};
    const char *claim = flag_value(invocation, "claim");
    if (claim) {
        const char *slash = strchr(claim, '/');
        ret->claim.namespace = arena_strndup(arena, claim, strcspn(claim, "/"));
        ret->claim.name = slash ? slash + 1 : "";
        if (!command_operands(invocation)[0] || !kube_is_label_name(ret->claim.namespace) ||
            !kube_is_name(ret->claim.name))
            return err_set(err, -EINVAL,
                           "--claim takes NAMESPACE/NAME, in lower-case letters, digits and "
                           "dashes, and goes with one volume");
    }
    if (flag_duration(invocation, "timeout", &ret->timeout_ms, err) < 0 ||
        remote_socket(invocation, arena, &ret->socket, err) < 0)
        return err_code(err);
    return remote_api(invocation, arena, api, err);
}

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
    adoption->absence = remote_absence(adoption->volumes, adoption->api->arena);
    adoption->volumes = json_member(adoption->volumes, "volumes");
    adoption->snapshots = json_member(adoption->snapshots, "snapshots");
    return 0;
}

// Right after a loss the daemon may be catching up, and meanwhile calls nothing an orphan. Its
// watches can drop at any moment, so it is asked both before and after the items are read.
int adopt_run_look_around(struct adopt_run *adoption, enum item_kind kind, const char *name,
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

void adopt_run_note(struct adopt_run *adoption, const char *kind, const struct json *item,
                    const char *key, int outcome, const struct err *err)
{
    adoption->failed |= outcome < 0;
    json_append(adoption->results,
                json_build(adoption->api->arena,
                           "{kind: %s, id: %s, name: %s, result: %s, message: %s}", kind,
                           json_get_string(item, "id"), key,
                           outcome < 0 ? "Failed"
                           : outcome   ? adoption->success
                                       : "Unchanged",
                           outcome < 0 ? err->msg : NULL));
}

void adopt_run_snapshot(struct adopt_run *adoption, const struct json *item,
                        enum snapshot_choice choice)
{
    struct err err;
    const char *key = NULL;
    int r = adopt_snapshot(adoption->api, item, adoption->contents, adoption->claim.namespace,
                           choice != SNAPSHOT_IF_ORPHAN, &key, &err);
    if (r != 0 || choice == SNAPSHOT_NAMED)
        adopt_run_note(adoption, "snapshot", item, key, r, &err);
}

int adopt_run_volume(struct adopt_run *adoption, const struct json *item)
{
    struct err err;
    struct prebinding binding = {0};
    int r = adopt_volume(adoption->api, item, adoption->store_id, adoption->pvs, adoption->claim,
                         &binding, &err);
    if (r > 0 && prebind_await(adoption->api, &binding, adoption->timeout_ms, &err) < 0)
        r = err_code(&err);
    const struct record_owner *claim = &binding.volume.owner;
    adopt_run_note(adoption, "volume", item,
                   kube_key(adoption->api->arena, claim->namespace, claim->name), r, &err);
    return r;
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

enum exit_status adopt_run_end(const struct invocation *invocation,
                               const struct adopt_run *adoption)
{
    remote_print(invocation, json_build(adoption->api->arena, "{items: %p}", adoption->results),
                 show);
    JSON_FOREACH (item, adoption->results)
        if (json_member(item, "message"))
            command_fail(EXIT_FAILED, "%s: %s", json_get_string(item, "id"),
                         json_get_string(item, "message"));
    if (adoption->absence && adoption->wants_all)
        return command_fail(EXIT_FAILED, "%s", adoption->absence);
    return adoption->failed ? EXIT_FAILED : EXIT_DONE;
}
