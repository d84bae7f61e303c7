#include "restic/pack_writer.h"

#include <endian.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "restic/compression.h"
#include "restic/index_writer.h"
#include "restic/lock.h"
#include "restic/pack_header.h"
#include "restic/target/pace.h"

#define JOURNAL "sent-packs"

enum { DATA_PACK_BYTES = 3 * 1024 * 1024 + 4096, TREE_PACK_BYTES = 512 * 1024 };
enum { LARGEST_HEADER = 64 * 1024, SECONDS_FOR_A_PACK = 60, FLUSH_NOTES_EVERY_MS = 2000 };

// A pack that is cut off is sent again whole, so on a thin link the packs are smaller.
static int64_t largest_pack(enum blob_type type)
{
    int64_t bytes = type == BLOB_TREE ? TREE_PACK_BYTES : DATA_PACK_BYTES;
    return pace.bytes_per_second
               ? MIN(bytes, MIN(bytes, pace.bytes_per_second) * SECONDS_FOR_A_PACK)
               : bytes;
}

// If a note is lost, its pack is only sent again, so on a fast link not every note is flushed.
static void note_pack(struct repository *repository, const struct digest *id)
{
    static int64_t flushed_ms;
    int fd = repository->writer.journal_fd;
    if (fd <= 0 || file_write_all(fd, id, sizeof *id) < 0 ||
        clock_steady_ms() - flushed_ms < FLUSH_NOTES_EVERY_MS)
        return;
    fdatasync(fd);
    flushed_ms = clock_steady_ms();
}

static int store_pack(struct repository *repository, struct open_pack *pack, struct err *err)
{
    struct span header = spool_from(&pack->header, 0);
    if (!header.size)
        return 0;
    uint32_t header_length = htole32((uint32_t)header.size + SEAL_OVERHEAD);
    seal(&repository->key, header, &pack->bytes);
    spool_add(&pack->bytes, &header_length, sizeof header_length);
    const struct span bytes = spool_from(&pack->bytes, 0);
    const struct file_name name = {FILE_PACK, digest_of_span(bytes)};
    note_pack(repository, &name.id);
    int r = repository->target->type->put(repository->target, &name, bytes, err);
    struct pack_entry entry = {0};
    while (r == 0 && pack_header_next(&header, &entry) > 0)
        r = index_writer_add(repository, &name.id, &entry, err);
    spool_truncate(&pack->bytes, 0);
    spool_truncate(&pack->header, 0);
    return r;
}

static int recall_failure(const struct repository *repository, struct err *err)
{
    if (repository->writer.failure.code)
        *err = repository->writer.failure;
    return repository->writer.failure.code;
}

static int remember_failure(struct repository *repository, const struct err *err)
{
    repository->writer.failure = *err;
    return repository->writer.failure.code = err_code(err);
}

int blob_write(struct repository *repository, enum blob_type type, const struct digest *id,
               struct span plain, struct err *err)
{
    struct open_pack *pack = &repository->writer.packs[type];
    struct spool *packed = &repository->writer.packed;
    struct pack_entry entry = {.id = *id, .type = type};
    if (recall_failure(repository, err) < 0)
        return err_code(err);
    spool_truncate(packed, 0);
    if (repository->compresses)
        compress_span(plain, packed);
    if (spool_size(packed) && spool_size(packed) < plain.size) {
        entry.plain_length = (uint32_t)plain.size;
        plain = spool_from(packed, 0);
    }
    entry.length = (uint32_t)plain.size + SEAL_OVERHEAD;
    if ((spool_size(&pack->bytes) + entry.length > largest_pack(type) ||
         spool_size(&pack->header) >= LARGEST_HEADER) &&
        store_pack(repository, pack, err) < 0)
        return remember_failure(repository, err);
    pack->bytes.memory_bytes = DATA_PACK_BYTES + 2 * LARGEST_HEADER;
    seal(&repository->key, plain, &pack->bytes);
    pack_header_add(&pack->header, &entry);
    return 0;
}

int blob_save(struct repository *repository, enum blob_type type, struct span plain,
              struct digest *ret_id, struct err *err)
{
    *ret_id = digest_of_span(plain);
    if (index_has_blob(repository, type, ret_id))
        return 0;
    if (blob_write(repository, type, ret_id, plain, err) < 0)
        return err_code(err);
    index_note_written(repository, type, ret_id);
    return 0;
}

int pack_writer_flush(struct repository *repository, struct err *err)
{
    if (recall_failure(repository, err) < 0)
        return err_code(err);
    for (size_t type = 0; type < BLOB_TYPES; type++) {
        if (store_pack(repository, &repository->writer.packs[type], err) < 0)
            return remember_failure(repository, err);
        spool_free(&repository->writer.packs[type].bytes);
    }
    if (index_writer_flush(repository, err) < 0)
        return remember_failure(repository, err);
    int journal_fd = repository->writer.journal_fd;
    if (journal_fd > 0 && lseek(journal_fd, 0, SEEK_END) > 0 && ftruncate(journal_fd, 0) < 0)
        unlinkat(repository->cache_fd, JOURNAL, 0);
    return 0;
}

int pack_writer_resume(struct repository *repository, struct err *err)
{
    if (!repository->cache_fd)
        return 0;
    int fd = repository->writer.journal_fd =
        openat(repository->cache_fd, JOURNAL, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    for (struct digest id; fd >= 0 && read(fd, &id, sizeof id) == sizeof id;)
        if (index_adopt_pack(repository, &id, -1, true, err) < 0)
            return err_code(err);
    return pack_writer_flush(repository, err);
}
