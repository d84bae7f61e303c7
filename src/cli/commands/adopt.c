// orlop volume adopt, and orlop snapshot adopt.
#include "tasks/adopt.h"

#include "base/str.h"
#include "cli/adopt_run.h"
#include "model/kinds.h"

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
            adopt_run_note(adoption, "volume", item, NULL, ambiguous.code, &ambiguous);
        else if (check_no_other_source(adoption, item, &err) < 0)
            adopt_run_note(adoption, "volume", item, NULL, err.code, &err);
        else
            adopt_run_volume(adoption, item);
    }
    JSON_FOREACH (item, adoption->snapshots)
        adopt_run_snapshot(adoption, item, SNAPSHOT_IF_ORPHAN);
}

static void take_named(struct adopt_run *adoption, enum item_kind kind)
{
    const struct json *item = adoption->named;
    if (kind == ITEM_SNAPSHOT)
        adopt_run_snapshot(adoption, item, SNAPSHOT_NAMED);
    else if (adopt_run_volume(adoption, item) >= 0)
        JSON_FOREACH (snapshot, json_member(item, "snapshots"))
            adopt_run_snapshot(adoption, snapshot, SNAPSHOT_IF_ORPHAN);
}

static enum exit_status run(const struct invocation *invocation, enum item_kind kind)
{
    auto_arena struct arena arena = {0};
    auto_kube_sync struct kube_sync api = {0};
    struct adopt_run adoption;
    const char *name = command_operands(invocation)[0];
    struct err err;
    if (!name == !flag_value(invocation, "all"))
        return command_fail(EXIT_USAGE, "name one volume from `orlop volume list`, or give --all");
    if (adopt_run_begin(invocation, &arena, &api, &adoption, &err) < 0)
        return command_fail(EXIT_USAGE, "%s", err.msg);
    adoption.wants_all = !name;
    if (adopt_run_look_around(&adoption, kind, name, &err) < 0)
        return command_fail(EXIT_FAILED, "%s", err.msg);
    if (name)
        take_named(&adoption, kind);
    else
        take_all(&adoption);
    return adopt_run_end(invocation, &adoption);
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
