// orlop volume migrate
#include <stdio.h>

#include "base/str.h"
#include "cli/claim_move.h"
#include "cli/confirm.h"
#include "cli/progress.h"
#include "cli/table.h"
#include "codec/quantity.h"
#include "kube/name.h"
#include "tasks/migration_search.h"

#define SPACE_REMEDY "--shrink fits a claim's size to its data"

struct run {
    const struct invocation *invocation;
    struct import_request request;
    struct json *status;     // the daemon's
    bool has_stranded_claim; // one was deleted, and is not bound again yet
};

static int inspect(struct run *run, struct record_owner claim, struct claim_move *ret,
                   struct err *err)
{
    *ret =
        (struct claim_move){.request = &run->request,
                            .migration.binding.volume.owner = claim,
                            .migration.binding.store_id = json_get_string(run->status, "storeId"),
                            .shrinks = flag_value(run->invocation, "shrink"),
                            .keeps_class = flag_value(run->invocation, "keep-class")};
    return migration_inspect(&run->request.api, json_get_string(run->status, "nodeName"),
                             &ret->migration, err);
}

static const char *explain_failure(struct arena *arena, const struct claim_move *move,
                                   const struct err *err)
{
    bool is_new = move->migration.stage == MIGRATION_NEW;
    return str_join(arena, err->msg,
                    err->code == -ENOSPC && is_new && !move->shrinks ? "; " SPACE_REMEDY : "",
                    is_new ? "; this run has changed neither the claim nor its data"
                           : "; the old data is untouched, and running this command again "
                             "carries on",
                    NULL);
}

static struct json *describe(struct arena *arena, const struct migration *migration)
{
    struct json *result = import_request_result(arena, &migration->binding.volume);
    if (migration->directory)
        json_set(result, "old",
                 json_build(arena, "{path: %s, persistentVolume: %s}", migration->directory,
                            migration->old_pv_name));
    return result;
}

static void tell_migrated(FILE *out, const struct json *result)
{
    fprintf(out, "Claim %s/%s is on Orlop, in volume %s.\n",
            json_get_string(result, "claim.namespace"), json_get_string(result, "claim.name"),
            json_get_string(result, "id"));
    auto_buf struct buf directory = {0};
    str_add_printable(&directory, json_get_string(result, "old.path"));
    if (directory.length)
        fprintf(out, "The old data stays in %s until you delete it and PersistentVolume %s.\n",
                directory.data, json_get_string(result, "old.persistentVolume"));
}

static void show_one(const struct json *result, struct arena *arena)
{
    (void)arena;
    tell_migrated(stdout, result);
}

static enum exit_status migrate_one(struct run *run, struct record_owner claim)
{
    struct arena *arena = &run->request.arena;
    const char *key = kube_key(arena, claim.namespace, claim.name);
    struct claim_move move;
    struct err err;
    if (inspect(run, claim, &move, &err) < 0)
        return command_fail(EXIT_FAILED, "migrate %s: %s", key, err.msg);
    const struct migration *migration = &move.migration;
    enum exit_status answer =
        migration->stage != MIGRATION_NEW
            ? EXIT_DONE
            : confirm(run->invocation,
                      "Claim %s will be deleted, and made again on a copy of %s, which is kept.",
                      key, migration->directory);
    if (answer != EXIT_DONE)
        return answer;
    if (migration->stage != MIGRATION_DONE && claim_move_run(&move, &err) < 0)
        return command_fail(EXIT_FAILED, "migrate %s: %s", key,
                            explain_failure(arena, &move, &err));
    remote_print(run->invocation, describe(arena, migration), show_one);
    return EXIT_DONE;
}

// The figures of the class's pool in the status, which a dry run lowers claim by claim. An older
// daemon lists no pools.
static struct json *space_of_target(const struct run *run)
{
    const char *name = json_get_string(run->request.params, "parameters.pool");
    JSON_FOREACH (pool, json_member(run->status, "pools"))
        if (name ? str_eq(json_get_string(pool, "name"), name) : json_get_bool(pool, "home"))
            return json_member(pool, "space");
    return name ? NULL : json_member(run->status, "space");
}

// An estimate: an image takes a little more, and the daemon has the last word.
static int book_space(struct run *run, const struct claim_move *move, struct err *err)
{
    if (move->migration.stage != MIGRATION_NEW)
        return 0;
    int64_t bytes = json_get_bool(run->status, "space.overcommit")
                        ? move->used_bytes
                        : move->migration.binding.volume.bytes;
    struct json *space = space_of_target(run);
    int64_t available = json_get_int(space, "availableBytes", 0);
    // An earlier run's copy is used again, or replaced.
    struct arena *arena = &run->request.arena;
    struct json *earlier;
    if (remote_call(run->request.socket, "volume.show",
                    json_build(arena, "{name: %s}", move->migration.binding.volume.id), arena,
                    &earlier, err) == 0)
        available += json_get_int(earlier, "bytes", 0);
    if (bytes > available)
        return err_set(err, -ENOSPC, "it needs %s, and %s would be available%s",
                       quantity_human(bytes).text, quantity_human(available).text,
                       move->shrinks ? "" : "; " SPACE_REMEDY);
    if (space)
        json_set(space, "availableBytes", json_build(arena, "%ld", available - bytes));
    return 0;
}

static struct json *with_outcome(struct arena *arena, struct json *item, const char *result,
                                 const char *message)
{
    json_set(item, "result", json_build(arena, "%s", result));
    json_set(item, "message", json_build(arena, "%s", message));
    return item;
}

static struct json *migrate_item(struct run *run, const struct json *found)
{
    struct arena *arena = &run->request.arena;
    const char *why_left_out = json_get_string(found, "message");
    struct record_owner claim = {.namespace = json_get_string(found, "claim.namespace"),
                                 .name = json_get_string(found, "claim.name")};
    struct claim_move move;
    struct err err;
    if (!why_left_out && run->has_stranded_claim)
        why_left_out = "an earlier claim failed after its deletion; mend that, and run this again";
    if (why_left_out)
        return with_outcome(arena, json_copy(arena, found), "Skipped", why_left_out);
    if (progress_check_interrupt(&err) < 0 || inspect(run, claim, &move, &err) < 0)
        return with_outcome(arena, json_copy(arena, found), "Failed", err.msg);

    const char *result = "Migrated", *failure = NULL;
    if (move.migration.stage == MIGRATION_DONE) {
        result = "Unchanged";
    } else if (flag_value(run->invocation, "dry-run")) {
        result = "WouldMigrate";
        if (claim_move_rehearse(&move, &err) < 0 || book_space(run, &move, &err) < 0)
            failure = err.msg;
    } else if (claim_move_run(&move, &err) < 0) {
        failure = explain_failure(arena, &move, &err);
        run->has_stranded_claim = move.migration.stage != MIGRATION_NEW;
    }
    struct json *item = describe(arena, &move.migration);
    // At once, since the table comes only if the command is not interrupted.
    if (!failure && str_eq(result, "Migrated"))
        tell_migrated(stderr, item);
    json_set(item, "usedBytes", move.used_bytes ? json_build(arena, "%ld", move.used_bytes) : NULL);
    return with_outcome(arena, item, failure ? "Failed" : result, failure);
}

static const char *size_cell(struct arena *arena, const struct json *item, const char *key)
{
    int64_t bytes = json_get_int(item, key, 0);
    return bytes ? arena_strdup(arena, quantity_human(bytes).text) : NULL;
}

static const char *key_of(struct arena *arena, const struct json *item)
{
    return kube_key(arena, json_get_string(item, "claim.namespace"),
                    json_get_string(item, "claim.name"));
}

static void show_many(const struct json *result, struct arena *arena)
{
    struct table table = {.arena = arena};
    const struct json *items = json_member(result, "items");
    if (!json_first(items)) {
        puts("Found no claim with a hostPath or local volume.");
        return;
    }
    table_add(&table, "CLAIM", "RESULT", "CLASS", "USED", "SIZE", "OLD DIRECTORY, OR WHY NOT");
    JSON_FOREACH (item, items)
        table_add(&table, key_of(arena, item), json_get_string(item, "result"),
                  json_get_string(item, "class"), size_cell(arena, item, "usedBytes"),
                  size_cell(arena, item, "bytes"),
                  str_or(json_get_string(item, "message"), json_get_string(item, "old.path")));
    table_print(&table);
}

static enum exit_status confirm_many(struct run *run, const struct json *found)
{
    auto_buf struct buf names = {0};
    JSON_FOREACH (item, found)
        if (!json_member(item, "message"))
            buf_printf(&names, "%s%s", names.length ? ", " : "", key_of(&run->request.arena, item));
    return !names.length || flag_value(run->invocation, "dry-run")
               ? EXIT_DONE
               : confirm(run->invocation,
                         "These claims will be deleted, and made again on copies of their "
                         "directories, which are kept: %s.",
                         names.data);
}

// Each claim is moved whole before the next, and a failure that changed nothing does not stop the
// others.
static enum exit_status migrate_many(struct run *run, const struct json *found)
{
    struct arena *arena = &run->request.arena;
    enum exit_status status = confirm_many(run, found);
    if (status != EXIT_DONE)
        return status;
    struct json *items = json_new(arena, JSON_ARRAY);
    JSON_FOREACH (each, found) {
        json_append(items, migrate_item(run, each));
        if (str_eq(json_get_string(items->last, "result"), "Failed"))
            status = EXIT_FAILED;
    }
    remote_print(run->invocation, json_build(arena, "{items: %p}", items), show_many);
    return status;
}

static int read_selection(struct run *run, struct record_owner *ret_claim, struct err *err)
{
    const char *claim = command_operands(run->invocation)[0];
    const char *namespace = flag_value(run->invocation, "namespace");
    if (!!claim + !!namespace + !!flag_value(run->invocation, "all") != 1)
        return err_set(err, -EINVAL, "give one of NAMESPACE/CLAIM, --namespace and --all");
    if (run->request.asked_bytes && (!claim || flag_value(run->invocation, "shrink")))
        return err_set(err, -EINVAL, "--size is for one claim, and does not go with --shrink");
    if (namespace && !kube_is_label_name(namespace))
        return err_set(err, -EINVAL, "--namespace: \"%.300s\" is not a namespace", namespace);
    return claim ? import_request_parse_claim(&run->request.arena, claim, ret_claim, err) : 0;
}

static enum exit_status migrate(struct run *run)
{
    struct import_request *request = &run->request;
    struct arena *arena = &request->arena;
    struct record_owner claim = {0};
    struct err err;
    if (import_request_open(request, run->invocation, &err) < 0 ||
        read_selection(run, &claim, &err) < 0)
        return command_fail(EXIT_USAGE, "%s", err.msg);
    struct json *found =
        json_build(arena, "[{claim: {namespace: %s, name: %s}}]", claim.namespace, claim.name);
    if (progress_call(request->socket, "status", NULL, -1, arena, &run->status, &err) < 0 ||
        (!claim.name &&
         migration_search(&request->api, flag_value(run->invocation, "namespace"),
                          json_get_string(run->status, "nodeName"), &found, &err) < 0))
        return command_fail(EXIT_FAILED, "migrate: %s", err.msg);
    return claim.name && !flag_value(run->invocation, "dry-run") ? migrate_one(run, claim)
                                                                 : migrate_many(run, found);
}

static enum exit_status run_migrate(const struct invocation *invocation)
{
    struct run run = {.invocation = invocation};
    enum exit_status status = migrate(&run);
    import_request_close(&run.request);
    return status;
}

const struct command volume_migrate_command = {
    .name = "volume migrate",
    .summary = "move local-path claims to Orlop",
    .description =
        "Copies the directory of a hostPath or local volume, verifies the copy, and makes the\n"
        "claim again on Orlop under the same name. The old data is kept. Stop the\n"
        "claim's pods first. After an interruption, run it again.",
    .flags =
        (const struct flag[]){
            {"all", 0, NULL, "every provisioned claim of that kind on this node"},
            {"namespace", 'n', "NAME", "those of one namespace"},
            {"dry-run", 0, NULL, "say what would happen, and change nothing"},
            {"shrink", 0, NULL, "lower each claim's size to about twice its data"},
            {"keep-class", 0, NULL, "keep each claim's class name, as a StatefulSet needs"},
            CONFIRM_FLAG,
            IMPORT_REQUEST_FLAGS,
            {0}},
    .run = run_migrate,
    .operands = "[NAMESPACE/CLAIM]",
    .most_operands = 1,
};
