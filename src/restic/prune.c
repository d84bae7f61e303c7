#include "restic/prune.h"

#include "restic/blob_reader.h"
#include "restic/index_writer.h"
#include "restic/lock.h"
#include "restic/pack_header.h"
#include "restic/pack_writer.h"
#include "restic/target/pace.h"

// Repacking moves the rest of a pack over the link twice, so some waste is left alone.
enum { MOST_WASTE_PERCENT = 30, SMALL_INDEX_BYTES = 16 * 1024, MOST_SMALL_INDEXES = 8 };

// Deletes the packs that no index has, or else the doomed ones.
static int delete_packs(struct repository *repository, struct span packs, bool are_indexed,
                        struct prune_result *result, struct err *err)
{
    struct listed_file file;
    struct pack pack;
    while (span_take_record(&packs, &file, sizeof file)) {
        bool is_indexed = index_find_pack(repository, &file.id, &pack);
        if (is_indexed != are_indexed || (is_indexed && !(pack.flags & PACK_IS_DOOMED)))
            continue;
        if (lock_tend(repository, err) < 0 ||
            repository_remove(repository, FILE_PACK, &file.id, err) < 0)
            return err_code(err);
        result->deleted_packs++;
        result->freed_bytes += file.size - (is_indexed ? pack.used_bytes : 0);
    }
    return 0;
}

// Returns the bytes that have to be moved.
static int64_t doom_packs(struct repository *repository, bool is_full, struct prune_result *result)
{
    int64_t moved_bytes = result->repacked_packs = 0;
    struct pack pack;
    for (uint64_t cursor = 0; disk_table_next(&repository->index.packs, &cursor, &pack);) {
        int64_t waste = pack.size - PACK_OVERHEAD - pack.used_bytes;
        if (pack.used_bytes && !(pack.flags & (PACK_IS_DAMAGED | PACK_IS_SPLIT)) &&
            (is_full || waste * 100 <= pack.size * MOST_WASTE_PERCENT))
            continue;
        index_flag_pack(repository, &pack, PACK_IS_DOOMED);
        repository->index.flaws[pack.home] |= INDEX_IS_OUTDATED;
        result->repacked_packs += pack.used_bytes > 0;
        moved_bytes += pack.used_bytes;
    }
    return moved_bytes;
}

// Every backup leaves a small one, and each costs a request on a new machine.
static void merge_small_indexes(struct repository *repository)
{
    size_t small = 0;
    for (size_t i = 0; i < index_file_count(repository); i++)
        small += index_file(repository, i).size < SMALL_INDEX_BYTES;
    for (size_t i = 0; small > MOST_SMALL_INDEXES && i < index_file_count(repository); i++)
        if (index_file(repository, i).size < SMALL_INDEX_BYTES)
            repository->index.flaws[i] |= INDEX_IS_OUTDATED;
}

struct rewriting {
    struct repository *repository;
    size_t file_number;
    struct spool plain;
};

// Takes what is to stay of an outdated index file into the new ones.
static int carry_over(void *context, const struct digest *pack_id, const struct pack_entry *entry,
                      struct err *err)
{
    struct rewriting *rewriting = context;
    struct repository *repository = rewriting->repository;
    struct blob_copy copy;
    struct pack pack;
    if (!index_find_pack(repository, pack_id, &pack) ||
        !index_find_entry(repository, pack_id, entry, &copy) || (copy.flags & BLOB_IS_MOVED))
        return 0;
    bool is_doomed = pack.flags & PACK_IS_DOOMED;
    if (is_doomed ? !(copy.flags & BLOB_IS_USED) : pack.home != rewriting->file_number)
        return 0;
    copy.flags |= BLOB_IS_MOVED;
    disk_table_put(&repository->index.blobs, &copy);
    if (!is_doomed)
        return index_writer_add(repository, pack_id, entry, err);
    pace.done_bytes += entry->length;
    spool_truncate(&rewriting->plain, 0);
    if (blob_load_copy(repository, &entry->id, &copy, &rewriting->plain, err) < 0)
        return err_code(err);
    return blob_write(repository, entry->type, &entry->id, spool_from(&rewriting->plain, 0), err);
}

static int write_replacements(struct repository *repository, struct err *err)
{
    struct rewriting rewriting = {.repository = repository};
    int r = 0;
    for (; r == 0 && rewriting.file_number < index_file_count(repository); rewriting.file_number++)
        if (repository->index.flaws[rewriting.file_number])
            r = index_read_file(repository, rewriting.file_number, carry_over, &rewriting, err);
    spool_free(&rewriting.plain);
    return r < 0 ? r : pack_writer_flush(repository, err);
}

int prune_packs(struct repository *repository, struct span packs, bool is_full,
                struct prune_result *ret, struct err *err)
{
    struct target *target = repository->target;
    // What needs no writing comes first, since the target may be full.
    if (lock_confirm(repository, err) < 0)
        return err_code(err);
    if (target->type->sweep)
        target->type->sweep(target);
    // What the first try has written does not count as freed.
    if (delete_packs(repository, packs, false, is_full ? &(struct prune_result){0} : ret, err) < 0)
        return err_code(err);

    pace_begin_phase("repacking", doom_packs(repository, is_full, ret));
    merge_small_indexes(repository);
    if (write_replacements(repository, err) < 0 || lock_confirm(repository, err) < 0)
        return err_code(err);
    pace_begin_phase("deleting", 0);
    for (size_t i = 0; i < index_file_count(repository); i++) {
        const struct listed_file file = index_file(repository, i);
        if (repository->index.flaws[i] &&
            (lock_tend(repository, err) < 0 ||
             repository_remove(repository, FILE_INDEX, &file.id, err) < 0))
            return err_code(err);
    }
    return delete_packs(repository, packs, true, ret, err);
}
