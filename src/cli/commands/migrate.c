// orlop volume migrate
#include <stdio.h>

#include "base/file.h"
#include "base/str.h"
#include "cli/confirm.h"
#include "cli/import_request.h"
#include "cli/progress.h"
#include "tasks/migration.h"

// Makes the copy, or proves that the one which exists is still exact.
static int copy(struct import_request *request, struct migration *migration, struct err *err)
{
    struct record *volume = &migration->binding.volume;
    auto_close int fd = open(migration->directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct footprint files;
    if (fd < 0)
        return err_sys(err, "open %s", migration->directory);
    volume->bytes = migration->binding.requested_bytes;
    kube_sync_close(&request->api);
    if (tree_footprint(fd, NULL, &files, err) < 0 ||
        import_request_set_class_and_size(request, volume, files, err) < 0)
        return err_code(err);
    if (volume->bytes < migration->binding.requested_bytes)
        return err_set(err, -ERANGE, "--size is less than the claim requests");
    if (migration->stage == MIGRATION_NEW && migration_rehearse(&request->api, migration, err) < 0)
        return err_code(err);
    json_set(request->params, "migrationOf",
             json_build(&request->arena, "%s", migration->old_pv_uid));
    if (import_request_copy(request, NULL, fd, &migration->binding, err) < 0)
        return err_code(err);
    return progress_check_interrupt(err);
}

// The first copy comes before any change, so that most failures leave the claim as it was. Only the
// second is final: until the old claim has gone, a pod can start and write.
static int migrate(struct import_request *request, struct migration *migration, struct err *err)
{
    struct kube_sync *api = &request->api;
    if (migration->stage == MIGRATION_NEW) {
        // The copy may take hours, so the API server is asked after it as well as before.
        if (copy(request, migration, err) < 0 || migration_rehearse(api, migration, err) < 0)
            return err_code(err);
        migration->stage = MIGRATION_RELEASED;
        if (migration_release(api, migration, request->timeout_ms, err) < 0)
            return err_code(err);
    }
    if ((migration->stage < MIGRATION_RESERVED &&
         (copy(request, migration, err) < 0 || migration_note_verified(api, migration, err) < 0)) ||
        migration_bind(api, migration, request->timeout_ms, err) < 0)
        return err_code(err);
    return migration_finish(api, migration, err);
}

static void show(const struct json *result, struct arena *arena)
{
    (void)arena;
    printf("Claim %s/%s is on Orlop, in volume %s.\n", json_get_string(result, "claim.namespace"),
           json_get_string(result, "claim.name"), json_get_string(result, "id"));
    auto_buf struct buf directory = {0};
    str_add_printable(&directory, json_get_string(result, "old.path"));
    if (directory.length)
        printf("The old data stays in %s until you delete it and PersistentVolume %s.\n",
               directory.data, json_get_string(result, "old.persistentVolume"));
}

static enum exit_status run_migrate(const struct invocation *invocation)
{
    auto_import_request struct import_request request = {0};
    struct arena *arena = &request.arena;
    const char *claim = command_operands(invocation)[0];
    struct migration migration = {0};
    struct record *volume = &migration.binding.volume;
    struct json *status;
    struct err err;
    if (import_request_open(&request, invocation, &err) < 0 ||
        import_request_parse_claim(arena, claim, &volume->owner, &err) < 0)
        return command_fail(EXIT_USAGE, "%s", err.msg);
    if (progress_call(request.socket, "status", NULL, -1, arena, &status, &err) < 0 ||
        migration_inspect(&request.api, json_get_string(status, "nodeName"), &migration, &err) < 0)
        return command_fail(EXIT_FAILED, "migrate %s: %s", claim, err.msg);
    migration.binding.store_id = json_get_string(status, "storeId");
    enum exit_status answer =
        migration.stage != MIGRATION_NEW
            ? EXIT_DONE
            : confirm(invocation,
                      "Claim %s will be deleted, and made again on a copy of %s, which is kept.",
                      claim, migration.directory);
    if (answer != EXIT_DONE)
        return answer;
    if (migration.stage != MIGRATION_DONE && migrate(&request, &migration, &err) < 0)
        return command_fail(EXIT_FAILED, "migrate %s: %s; %s", claim, err.msg,
                            migration.stage == MIGRATION_NEW
                                ? "this run has changed neither the claim nor its data"
                                : "the old data is untouched, and running this command again "
                                  "carries on");
    struct json *result = import_request_result(arena, volume);
    if (migration.directory)
        json_set(result, "old",
                 json_build(arena, "{path: %s, persistentVolume: %s}", migration.directory,
                            migration.old_pv_name));
    remote_print(invocation, result, show);
    return EXIT_DONE;
}

const struct command volume_migrate_command = {
    .name = "volume migrate",
    .summary = "move a local-path claim to Orlop",
    .description =
        "Copies the directory of a hostPath or local volume, verifies the copy, and makes the\n"
        "claim again on Orlop under the same name. The old data is kept. Stop the\n"
        "claim's pods first. After an interruption, run it again.",
    .flags = (const struct flag[]){CONFIRM_FLAG, IMPORT_REQUEST_FLAGS, {0}},
    .run = run_migrate,
    .operands = "NAMESPACE/CLAIM",
    .fewest_operands = 1,
    .most_operands = 1,
};
