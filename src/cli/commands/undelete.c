// orlop volume undelete, and orlop snapshot undelete. The daemon puts the items back into the
// store, where they count as lost, and adoption then gives them their objects. So a run that is
// interrupted can be repeated.
#include "base/str.h"
#include "cli/confirm.h"
#include "cli/kept_list.h"
#include "cli/undelete_choice.h"
#include "model/names.h"

static int put_back(const struct undelete *undelete, struct err *err)
{
    struct arena *arena = undelete->arena;
    const struct record_owner *claim = &undelete->run.claim;
    struct json *ids[ITEM_KINDS], *reply;
    for (int kind = 0; kind < ITEM_KINDS; kind++) {
        ids[kind] = json_new(arena, JSON_ARRAY);
        JSON_FOREACH (item, kind == ITEM_VOLUME || undelete->name ? undelete->chosen[kind] : NULL)
            if (json_member(item, "deletedAt"))
                json_append(ids[kind], json_build(arena, "%s", json_get_string(item, "id")));
    }
    return remote_call(
        undelete->run.socket, "undelete",
        json_build(
            arena,
            "{volumes: %p, snapshots: %p, snapshotsIn: %s, eraseOthers: %d, claim: {namespace: "
            "%s, name: %s}}",
            ids[ITEM_VOLUME], ids[ITEM_SNAPSHOT], undelete->namespace, undelete->may_erase_others,
            claim->namespace, claim->name),
        arena, &reply, err);
}

// Returns the item as it was before it was put back, or NULL.
static const struct json *find_chosen(const struct undelete *undelete, enum item_kind kind,
                                      const char *id)
{
    JSON_FOREACH (item, undelete->chosen[kind])
        if (str_eq(json_get_string(item, "id"), id))
            return item;
    return NULL;
}

// Old data under another name must not be taken and pruned with the group that goes on.
static void leave_group_if_renamed(struct arena *arena, struct json *volume,
                                   const struct json *before)
{
    if (!json_member(json_member(volume, "labels"), SCHEDULE_MEMBER_LABEL) ||
        str_eq(listed_owner_key(arena, volume), listed_owner_key(arena, before)))
        return;
    if (!json_member(volume, "annotations"))
        json_set(volume, "annotations", json_new(arena, JSON_OBJECT));
    json_set(json_member(volume, "annotations"), SCHEDULE_GROUP_KEY, json_build(arena, "%s", ""));
}

// Also the snapshots of a volume that an interrupted run has given back already.
static bool wants_snapshots_of(const struct undelete *undelete, const char *volume_id)
{
    if (find_chosen(undelete, ITEM_VOLUME, volume_id))
        return true;
    bool is_repeat = undelete->kind == ITEM_VOLUME && !undelete->run.results->length;
    JSON_FOREACH (volume, is_repeat ? undelete->run.volumes : NULL)
        if (str_eq(json_get_string(volume, "id"), volume_id))
            return undelete_is_asked_for(undelete, volume);
    return false;
}

static void give_objects(struct undelete *undelete)
{
    struct adopt_run *run = &undelete->run;
    struct json *snapshots = json_new(undelete->arena, JSON_ARRAY);
    JSON_FOREACH (snapshot, run->snapshots)
        if (find_chosen(undelete, ITEM_SNAPSHOT, json_get_string(snapshot, "id")) ||
            (undelete->name &&
             wants_snapshots_of(undelete, json_get_string(snapshot, "source.id"))))
            json_append(snapshots, json_copy(undelete->arena, snapshot));
    JSON_FOREACH (volume, run->volumes) {
        const struct json *chosen =
            find_chosen(undelete, ITEM_VOLUME, json_get_string(volume, "id"));
        if (!chosen)
            continue;
        leave_group_if_renamed(undelete->arena, volume, chosen);
        adopt_run_volume(run, volume);
    }
    JSON_FOREACH (snapshot, snapshots)
        adopt_run_snapshot(run, snapshot,
                           undelete->kind == ITEM_SNAPSHOT ? SNAPSHOT_NAMED
                           : undelete->namespace           ? SNAPSHOT_EVEN_IF_RETAINED
                                                           : SNAPSHOT_IF_ORPHAN);
    // An item whose objects were restored from a backup needs no adoption, but it is back.
    JSON_FOREACH (result, run->results)
        if (!json_member(result, "message"))
            json_set(result, "result", json_build(undelete->arena, "%s", run->success));
}

static enum exit_status explain_nothing(const struct undelete *undelete)
{
    const char *name = str_or(undelete->name, undelete->namespace);
    if (undelete->run.absence)
        return command_fail(EXIT_FAILED, "found nothing of %s, but %s", name,
                            undelete->run.absence);
    JSON_FOREACH (item, undelete->kept[ITEM_VOLUME])
        if (undelete_is_asked_for(undelete, item) && json_get_bool(item, "replaced"))
            return command_fail(EXIT_FAILED,
                                "of %s, this node keeps only what a rollback replaced; see `orlop "
                                "volume rollback --help`",
                                name);
    JSON_FOREACH (volume, undelete->run.volumes)
        if (undelete_is_asked_for(undelete, volume))
            return command_fail(
                EXIT_FAILED,
                "claim %s has volume %s, which is not deleted. This node keeps nothing else of %s",
                listed_owner_key(undelete->arena, volume), json_get_string(volume, "id"), name);
    return command_fail(
        EXIT_FAILED,
        "this node keeps nothing of %s%s; `orlop volume list --deleted` has the names, "
        "here and on other nodes. The journal shows what was erased",
        undelete->namespace ? "namespace " : "", name);
}

static enum exit_status undelete_items(const struct invocation *invocation, enum item_kind kind)
{
    auto_arena struct arena arena = {0};
    auto_kube_sync struct kube_sync api = {0};
    struct undelete undelete = {
        .arena = &arena,
        .kind = kind,
        .may_erase_others = flag_value(invocation, "erase-others"),
        .name = command_operands(invocation)[0],
        .namespace = flag_value(invocation, "namespace"),
        .chosen = {json_new(&arena, JSON_ARRAY), json_new(&arena, JSON_ARRAY)}};
    struct adopt_run *run = &undelete.run;
    struct err err;
    if (!undelete.name == !undelete.namespace ||
        str_empty(str_or(undelete.name, undelete.namespace)))
        return command_fail(EXIT_USAGE, "name one volume from `orlop volume list --deleted`, or "
                                        "give --namespace");
    if (adopt_run_begin(invocation, &arena, &api, run, &err) < 0)
        return command_fail(EXIT_USAGE, "%s", err.msg);
    run->success = "Undeleted";
    run->wants_all = undelete.namespace != NULL;
    if (undelete_await_deletions(&undelete, &err) < 0 || undelete_choose(&undelete, &err) < 0)
        return command_fail(EXIT_FAILED, "%s", err.msg);
    enum exit_status answer = undelete_confirm_namespace(invocation, &undelete);
    if (answer != EXIT_DONE)
        return answer;
    if (put_back(&undelete, &err) < 0 || adopt_run_look_around(run, ITEM_VOLUME, NULL, &err) < 0)
        return command_fail(EXIT_FAILED, "%s", err.msg);

    give_objects(&undelete);
    if (!run->results->length)
        return explain_nothing(&undelete);
    enum exit_status status = adopt_run_end(invocation, run);
    if (run->failed && undelete.chosen[kind]->length)
        command_fail(status, "no data was lost, and you can repeat the command. A worker needs an "
                             "administrator's --kubeconfig");
    return status;
}

static enum exit_status undelete_volume(const struct invocation *invocation)
{
    return undelete_items(invocation, ITEM_VOLUME);
}

static enum exit_status undelete_snapshot(const struct invocation *invocation)
{
    return undelete_items(invocation, ITEM_SNAPSHOT);
}

// `snapshot undelete` takes all of these flags but the first three.
static const struct flag flags[] = {
    {"namespace", 'n', "NAME", "every deleted claim and snapshot of this namespace"},
    {"claim", 0, "NAMESPACE/NAME", "give it to this claim, not to its own"},
    {"erase-others", 0, NULL, "go on even if other deleted data has to give way"},
    {"timeout", 0, "DURATION", "for deletions to end, and each claim to bind (default: 60s)"},
    CONFIRM_FLAG,
    REMOTE_API_FLAG,
    REMOTE_FLAGS,
    {0},
};

const struct command volume_undelete_command = {
    .name = "volume undelete",
    .summary = "bring back a deleted claim, or a namespace's claims",
    .description =
        "Brings back a deleted claim with its data, labels, annotations and snapshots, and\n"
        "makes its namespace if that has gone. VOLUME is an id or NAMESPACE/CLAIM from\n"
        "`orlop volume list --deleted`. It replaces no claim, and may be repeated.\n\n"
        "It asks first if the namespace has been made again since.",
    .flags = flags,
    .run = undelete_volume,
    .operands = "[VOLUME]",
    .most_operands = 1,
};

const struct command snapshot_undelete_command = {
    .name = "snapshot undelete",
    .summary = "bring back a deleted snapshot",
    .description = "Brings back a deleted snapshot. SNAPSHOT is an id or NAMESPACE/NAME from\n"
                   "`orlop snapshot list --deleted`. NAMESPACE/GROUP stands for a group's members.",
    .flags = flags + 3,
    .run = undelete_snapshot,
    .operands = "SNAPSHOT",
    .fewest_operands = 1,
    .most_operands = 1,
};
