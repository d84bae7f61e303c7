#include <sys/param.h>

#include "backup/maintenance.h"
#include "backup/moment.h"
#include "base/str.h"
#include "restic/lock.h"
#include "restic/mark.h"
#include "restic/pack_check.h"
#include "restic/target/pace.h"

// Packs are chosen by the first two bytes of their names, so successive checks go round them all.
enum { PLACES = 65536, LEAST_READ_BYTES = 32 * 1024 * 1024, MOST_LISTED = 1000 };

struct check {
    struct session *session;
    int64_t first_place, places;
    int64_t total_bytes, read_bytes, damaged_files;
    struct json *files, *backups; // the damaged ones
};

static void note_file(struct check *check, enum file_type type, const struct digest *id)
{
    if (check->damaged_files++ < MOST_LISTED)
        json_append(check->files,
                    json_build(&check->session->arena, "%s",
                               target_path_of(&(struct file_name){type, *id}, true).text));
}

static bool is_chosen(const struct check *check, const struct pack *pack)
{
    int64_t place = pack->id.bytes[0] << 8 | pack->id.bytes[1];
    return !(pack->flags & PACK_IS_MISSING) &&
           ((pack->flags & PACK_IS_DAMAGED) ||
            (place - check->first_place + PLACES) % PLACES < check->places);
}

// A pack that was damaged is read again, since it may have been put back.
static int read_share(struct check *check, int64_t percent, struct err *err)
{
    struct repository *repository = &check->session->repository;
    struct disk_table *packs = &repository->index.packs;
    struct pack pack;
    for (uint64_t cursor = 0; disk_table_next(packs, &cursor, &pack);)
        check->total_bytes += pack.size;
    int64_t least = percent ? (int64_t)PLACES * LEAST_READ_BYTES / (check->total_bytes + 1) : 0;
    check->places = MIN(MAX((PLACES * percent + 99) / 100, least), PLACES);
    pace_begin_phase("reading", check->total_bytes / PLACES * check->places);
    for (uint64_t cursor = 0; disk_table_next(packs, &cursor, &pack);) {
        if (!is_chosen(check, &pack))
            continue;
        int r = pack_check(repository, &pack, err);
        if (r < 0 && r != -EBADMSG)
            return r;
        pack.flags &= ~(unsigned)PACK_IS_DAMAGED;
        index_flag_pack(repository, &pack, r < 0 ? PACK_IS_DAMAGED : 0);
        pace.done_bytes = check->read_bytes += pack.size;
    }
    return 0;
}

static int find_damaged_backups(struct check *check, struct err *err)
{
    struct session *session = check->session;
    struct arena *arena = &session->arena;
    const struct buf *damaged = &session->catalog.damaged;
    for (size_t at = 0; at < damaged->length; at += sizeof(struct digest)) {
        const struct digest *id = (const struct digest *)(damaged->data + at);
        note_file(check, FILE_SNAPSHOT, id);
        json_append(check->backups, json_build(arena, "{id: %s, message: 'its file is damaged'}",
                                               digest_hex(id).text));
    }
    pace_begin_phase("checking", 0);
    CATALOG_FOREACH (backup, &session->catalog) {
        int r = mark_tree(&session->repository, &backup->tree, err);
        if (r == 0)
            continue;
        if (r != -EBADMSG)
            return r;
        struct json *entry = backup_describe(arena, backup);
        json_set(entry, "message", json_build(arena, "%s", err->msg));
        json_append(check->backups, entry);
    }
    return 0;
}

static void list_damaged_files(struct check *check)
{
    struct repository *repository = &check->session->repository;
    struct pack pack;
    for (uint64_t cursor = 0; disk_table_next(&repository->index.packs, &cursor, &pack);)
        if (pack.flags & PACK_IS_DAMAGED)
            note_file(check, FILE_PACK, &pack.id);
    for (size_t i = 0; i < index_file_count(repository); i++) {
        const struct listed_file file = index_file(repository, i);
        if (repository->index.flaws[i] & INDEX_IS_DAMAGED)
            note_file(check, FILE_INDEX, &file.id);
    }
}

// Each list is read before the next, so a backup that is being written is not taken for damage.
static int examine(struct check *check, int64_t percent, struct err *err)
{
    struct session *session = check->session;
    struct repository *repository = &session->repository;
    auto_spool struct spool packs = {0};
    // Beside a prune, files would seem to be missing. Only a target that takes no lock goes
    // without.
    int r = lock_take(repository, LOCK_KIND_SHARED, err);
    if ((r < 0 && r != -EACCES && r != -ENOSPC) ||
        catalog_read(&session->catalog, repository, err) < 0 ||
        session_load_index(session, false, err) < 0 ||
        repository_list(repository, FILE_PACK, &packs, err) < 0)
        return err_code(err);
    index_compare_packs(repository, spool_from(&packs, 0));
    r = read_share(check, percent, err);
    if (r == 0)
        r = find_damaged_backups(check, err);
    session_note_damage(session);
    list_damaged_files(check);
    return r;
}

static int explain(const struct check *check, struct err *err)
{
    if (check->backups->length)
        return err_set(
            err, -EBADMSG,
            "%zu of the repository's backups cannot be restored whole; check the target's "
            "disk, and run `orlop backup run --all`, which sends again what this node still "
            "has. `orlop backup check` then lists those that stay damaged: give each up with "
            "`orlop backup prune --forget ID`, and check again",
            check->backups->length);
    return err_set(
        err, -EBADMSG,
        "%ld of the repository's files are damaged or missing, but every backup can be "
        "restored; check the target's disk, run `orlop backup prune`, which repairs this, and "
        "then `orlop backup check`",
        (long)check->damaged_files);
}

int maintenance_check(struct session *session, int64_t percent, struct json *result,
                      struct err *err)
{
    struct arena *arena = &session->arena;
    struct json *state = session_state_of(session, session->state, "check");
    struct check check = {session, json_get_int(state, "place", 0) & (PLACES - 1),
                          .files = json_new(arena, JSON_ARRAY),
                          .backups = json_new(arena, JSON_ARRAY)};
    session->repository.bypasses_cache = true;
    int r = examine(&check, percent, err);
    session->repository.bypasses_cache = false;
    // What an earlier check found still stands.
    if (r < 0 && !is_interruption(r) && r != -EBUSY && !json_get_bool(state, "damaged"))
        session_note_error(session, state, err->msg);
    if (r < 0)
        return r;

    bool is_damaged = check.backups->length || check.damaged_files;
    size_t lost = session_drop_lost_backups(session);
    if (is_damaged)
        r = explain(&check, err);
    else if (lost)
        r = err_set(err, -ENOENT,
                    "the repository no longer has the last backup of %zu of the claims; find out "
                    "what deletes files there, and run `orlop backup run --all`",
                    lost);
    state = json_build(arena, "{place: %ld, damaged: %d, error: %s}",
                       (check.first_place + check.places) % PLACES, is_damaged,
                       r < 0 ? err->msg : NULL);
    moment_set(arena, state, session->boot);
    json_set(session->state, "check", state);
    json_set(
        result, "check",
        json_build(arena,
                   "{backups: %ld, packs: %ld, totalBytes: %ld, readBytes: %ld, damagedFiles: %p, "
                   "damagedBackups: %p}",
                   (int64_t)(session->catalog.items.length / sizeof(struct backup)),
                   (int64_t)session->repository.index.packs.count, check.total_bytes,
                   check.read_bytes, check.files, check.backups));
    return r;
}
