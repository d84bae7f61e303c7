#include "restic/prune.h"

#include "backup/maintenance.h"
#include "backup/moment.h"
#include "backup/retention.h"
#include "base/str.h"
#include "restic/index_writer.h"
#include "restic/lock.h"
#include "restic/mark.h"
#include "restic/target/pace.h"

bool maintenance_selects(const struct backup *backup, const char *name, const char *own_store)
{
    return backup_id_matches(&backup->id, name) || str_eq(backup->store, name) ||
           (backup->claim && str_eq(backup->claim, name) && str_eq(backup->store, own_store));
}

// No policy was stated for another repository, and days cannot be counted by a wrong clock.
static size_t apply_retention(struct session *session)
{
    if (!session->is_configured || !session->store_id || json_get(session->state, "clock.error"))
        return 0;
    return retention_apply(&session->catalog, &session->settings, session->store_id);
}

static int forget(struct session *session, const struct digest *id, struct json *result,
                  struct err *err)
{
    if (lock_tend(&session->repository, err) < 0 ||
        repository_remove(&session->repository, FILE_SNAPSHOT, id, err) < 0)
        return err_code(err);
    json_append(json_member(result, "forgotten"),
                json_build(&session->arena, "%s", digest_hex(id).text));
    return 0;
}

static int forget_marked(struct session *session, struct json *result, struct err *err)
{
    CATALOG_FOREACH (backup, &session->catalog)
        if (backup->is_forgotten && forget(session, &backup->id, result, err) < 0)
            return err_code(err);
    return 0;
}

static void note_append_only(struct session *session, bool is_append_only, struct json *result)
{
    json_set(session->state, "appendOnly", json_build(&session->arena, "%d", is_append_only));
    json_set(result, "appendOnly", json_build(&session->arena, "%d", is_append_only));
}

static int note_outcome(struct session *session, int r, const struct err *err)
{
    struct json *part = session_state_of(session, session->state, "prune");
    if (is_interruption(r))
        return r;
    session_note_error(session, part, r < 0 ? err->msg : NULL);
    json_set(part, "locked", json_build(&session->arena, "%d", r == -EBUSY));
    return r;
}

int maintenance_forget(struct session *session, struct json *result, struct err *err)
{
    json_set(result, "forgotten", json_new(&session->arena, JSON_ARRAY));
    if (json_get_bool(session->state, "appendOnly") || apply_retention(session) == 0)
        return 0;
    if (lock_take(&session->repository, LOCK_KIND_EXCLUSIVE, err) < 0)
        return note_outcome(session, err_code(err), err) == -EBUSY ? 0 : err_code(err);
    int r = forget_marked(session, result, err);
    if (r == -EACCES)
        note_append_only(session, true, result);
    return r == -EACCES || r == 0 ? 0 : note_outcome(session, r, err);
}

static int forget_named(struct session *session, const char *const *names, struct json *result,
                        struct err *err)
{
    struct buf *damaged = &session->catalog.damaged;
    for (; names && *names; names++) {
        CATALOG_FOREACH (backup, &session->catalog)
            backup->is_forgotten |= maintenance_selects(backup, *names, session->store_id);
        for (size_t at = 0; at < damaged->length; at += sizeof(struct digest)) {
            const struct digest *id = (const struct digest *)(damaged->data + at);
            if (backup_id_matches(id, *names) && forget(session, id, result, err) < 0)
                return err_code(err);
        }
    }
    return 0;
}

// The new index files are stored before the damaged ones go.
static int load_sound_index(struct session *session, struct err *err)
{
    struct repository *repository = &session->repository;
    if (session_load_index(session, true, err) < 0 || index_writer_flush(repository, err) < 0)
        return err_code(err);
    if (index_damaged_file_count(repository) == 0 &&
        !json_get_bool(session->state, "check.damaged"))
        return 0;
    for (size_t i = 0; i < index_file_count(repository); i++) {
        const struct listed_file file = index_file(repository, i);
        if ((repository->index.flaws[i] & INDEX_IS_DAMAGED) &&
            repository_remove(repository, FILE_INDEX, &file.id, err) < 0)
            return err_code(err);
    }
    if (session_load_index(session, false, err) < 0)
        return err_code(err);
    return index_damaged_file_count(repository)
               ? err_set(err, -EIO, "the target keeps damaging index files; check its disk")
               : 0;
}

static int refuse(const struct digest *id, struct err *err)
{
    const struct sha256_hex hex = digest_hex(id);
    return err_set(
        err, -EBADMSG,
        "backup %.8s cannot be read whole, so no data was deleted: %.200s. `orlop backup "
        "check` lists such backups, and `orlop backup prune --forget %.8s` gives one up",
        hex.text, err->msg, hex.text);
}

static int mark_all(struct session *session, struct err *err)
{
    const struct buf *damaged = &session->catalog.damaged;
    if (damaged->length) {
        err_format(err, -EBADMSG, "its snapshot file is damaged");
        return refuse((const struct digest *)damaged->data, err);
    }
    pace_begin_phase("marking", 0);
    CATALOG_FOREACH (backup, &session->catalog) {
        int r = mark_tree(&session->repository, &backup->tree, err);
        if (r < 0)
            return r == -EBADMSG ? refuse(&backup->id, err) : r;
    }
    return 0;
}

static int try_deleting(struct session *session, bool is_full, struct prune_result *done,
                        struct err *err)
{
    struct repository *repository = &session->repository;
    auto_spool struct spool packs = {0};
    repository_drop_unwritten(repository);
    if (load_sound_index(session, err) < 0 ||
        repository_list(repository, FILE_PACK, &packs, err) < 0)
        return err_code(err);
    index_compare_packs(repository, spool_from(&packs, 0));
    int r = mark_all(session, err);
    if (r == 0)
        r = prune_packs(repository, spool_from(&packs, 0), is_full, done, err);
    session_note_damage(session);
    return r;
}

// Repacking takes room before it frees any. Without it, the packs that are wholly unused still go.
static int delete_unused(struct session *session, struct json *result, struct err *err)
{
    struct prune_result done = {0};
    int r = try_deleting(session, false, &done, err);
    if (r == -ENOSPC)
        r = try_deleting(session, true, &done, err);
    struct arena *arena = &session->arena;
    json_set(result, "deletedPacks", json_build(arena, "%ld", done.deleted_packs));
    json_set(result, "repackedPacks", json_build(arena, "%ld", done.repacked_packs));
    json_set(result, "freedBytes", json_build(arena, "%ld", done.freed_bytes));
    return r;
}

static int prune(struct session *session, const char *const *names, struct json *result,
                 struct err *err)
{
    struct repository *repository = &session->repository;
    // Deleting a file that cannot exist shows whether the target allows deletions at all.
    int r = repository_remove(repository, FILE_SNAPSHOT, &(struct digest){{1}}, err);
    note_append_only(session, r == -EACCES, result);
    if (r < 0)
        return r == -EACCES ? 0 : r;
    if (lock_take(repository, LOCK_KIND_EXCLUSIVE, err) < 0 ||
        catalog_read(&session->catalog, repository, err) < 0 ||
        forget_named(session, names, result, err) < 0)
        return err_code(err);
    apply_retention(session);
    session_drop_lost_backups(session);
    // With no backup, all data would go. More likely the list is wrong, or a first backup is not
    // finished.
    if (!session->catalog.items.length && !session->catalog.damaged.length)
        return 0;
    if (forget_marked(session, result, err) < 0 ||
        catalog_read(&session->catalog, repository, err) < 0)
        return err_code(err);
    return delete_unused(session, result, err);
}

int maintenance_prune(struct session *session, const char *const *names, struct json *result,
                      struct err *err)
{
    if (!json_member(result, "forgotten"))
        json_set(result, "forgotten", json_new(&session->arena, JSON_ARRAY));
    int r = prune(session, names, result, err);
    if (r == 0)
        moment_set(&session->arena, session_state_of(session, session->state, "prune"),
                   session->boot);
    return note_outcome(session, r, err);
}
