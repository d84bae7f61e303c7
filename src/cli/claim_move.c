#include "cli/claim_move.h"

#include "base/file.h"
#include "base/str.h"
#include "cli/progress.h"
#include "tasks/migration_search.h"

enum { SHRUNK_STEP = 1 << 30 };

// Twice the data, so that the limit, which is new to the claim, is not met soon.
static int64_t shrunk_bytes(int64_t requested_bytes, struct footprint files)
{
    int64_t steps = files.bytes / (SHRUNK_STEP / 2) + 1;
    return steps > requested_bytes / SHRUNK_STEP ? requested_bytes : steps * SHRUNK_STEP;
}

static bool keeps_class(const struct claim_move *move)
{
    return move->keeps_class && !str_empty(move->migration.old_class_name);
}

static int keep_class(const struct claim_move *move, bool dry_run, struct err *err)
{
    struct import_request *request = move->request;
    return keeps_class(move) ? migration_keep_class(&request->api, &move->migration,
                                                    request->class_name, dry_run, err)
                             : 0;
}

static int settle_class_and_size(struct claim_move *move, struct footprint files, struct err *err)
{
    struct migration *migration = &move->migration;
    struct import_request *request = move->request;
    struct prebinding *binding = &migration->binding;
    const char *asked_class = request->class_name;
    int exists = keep_class(move, true, err);
    if (exists < 0)
        return exists;
    if (move->shrinks && migration->stage == MIGRATION_NEW)
        binding->requested_bytes = shrunk_bytes(binding->requested_bytes, files);
    binding->volume.bytes = binding->requested_bytes;

    request->class_name = exists ? migration->old_class_name : asked_class;
    int r = import_request_set_class_and_size(request, &binding->volume, files, err);
    request->class_name = asked_class;
    if (r == 0 && keeps_class(move)) {
        binding->volume.owner.class_name = migration->old_class_name;
        json_set(request->params, "class",
                 json_build(&request->arena, "%s", migration->old_class_name));
    }
    if (binding->requested_bytes > binding->volume.bytes)
        binding->requested_bytes = binding->volume.bytes;
    return r;
}

// Returns a descriptor of the old directory.
static int prepare(struct claim_move *move, struct err *err)
{
    struct migration *migration = &move->migration;
    auto_close int fd = open(migration->directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct footprint files;
    if (fd < 0)
        return err_sys(err, "open %s", migration->directory);
    kube_sync_close(&move->request->api);
    if (tree_footprint(fd, NULL, &files, err) < 0 || settle_class_and_size(move, files, err) < 0 ||
        (migration->stage == MIGRATION_NEW &&
         migration_rehearse(&move->request->api, migration, err) < 0))
        return err_code(err);
    move->used_bytes = files.bytes;
    return fd_take(&fd);
}

int claim_move_rehearse(struct claim_move *move, struct err *err)
{
    if (move->migration.stage >= MIGRATION_RESERVED)
        return 0;
    auto_close int fd = prepare(move, err);
    return fd < 0 ? fd : 0;
}

// Makes the copy, or proves that the one which exists is still exact.
static int copy(struct claim_move *move, struct err *err)
{
    struct import_request *request = move->request;
    auto_close int fd = prepare(move, err);
    if (fd < 0)
        return fd;
    json_set(request->params, "migrationOf",
             json_build(&request->arena, "%s", move->migration.old_pv_uid));
    json_set(request->params, "replacesLarger",
             json_build(&request->arena, "%d", move->shrinks || request->asked_bytes));
    if (import_request_copy(request, NULL, fd, &move->migration.binding, err) < 0)
        return err_code(err);
    return progress_check_interrupt(err);
}

// The first copy comes before any change, so that most failures leave the claim as it was. Only the
// second is final: until the old claim has gone, a pod can start and write.
int claim_move_run(struct claim_move *move, struct err *err)
{
    struct migration *migration = &move->migration;
    struct kube_sync *api = &move->request->api;
    int64_t timeout_ms = move->request->timeout_ms;
    if (migration->stage == MIGRATION_NEW) {
        // The copy may take hours, so the API server is asked after it as well as before.
        if (copy(move, err) < 0 || migration_rehearse(api, migration, err) < 0 ||
            keep_class(move, false, err) < 0)
            return err_code(err);
        migration->stage = MIGRATION_RELEASED;
        if (migration_release(api, migration, timeout_ms, err) < 0)
            return err_code(err);
    }
    if ((migration->stage < MIGRATION_RESERVED &&
         (copy(move, err) < 0 || migration_note_verified(api, migration, err) < 0)) ||
        migration_bind(api, migration, timeout_ms, err) < 0)
        return err_code(err);
    return migration_finish(api, migration, err);
}
