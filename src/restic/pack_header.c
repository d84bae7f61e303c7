#include "restic/pack_header.h"

#include <endian.h>
#include <sys/param.h>

enum { COMPRESSED_BIT = 2, LARGEST_HEADER = 16 * 1024 * 1024, FIRST_FETCH_BYTES = 4096 };

size_t pack_header_entry_size(const struct pack_entry *entry)
{
    return 1 + (entry->plain_length ? 2 : 1) * sizeof(uint32_t) + sizeof entry->id;
}

void pack_header_add(struct spool *header, const struct pack_entry *entry)
{
    const uint32_t lengths[] = {htole32(entry->length), htole32(entry->plain_length)};
    spool_add(header, &(uint8_t){entry->type | (entry->plain_length ? COMPRESSED_BIT : 0)}, 1);
    spool_add(header, lengths, (entry->plain_length ? 2 : 1) * sizeof *lengths);
    spool_add(header, &entry->id, sizeof entry->id);
}

int pack_header_next(struct span *header, struct pack_entry *entry)
{
    uint8_t type;
    uint32_t lengths[2] = {0};
    if (!span_take_record(header, &type, 1))
        return 0;
    if (type > (COMPRESSED_BIT | BLOB_TREE) ||
        __builtin_add_overflow(entry->offset, entry->length, &entry->offset) ||
        !span_take_record(header, lengths, (type & COMPRESSED_BIT ? 2 : 1) * sizeof *lengths) ||
        !span_take_record(header, &entry->id, sizeof entry->id))
        return -EBADMSG;
    entry->type = type & BLOB_TREE;
    entry->length = le32toh(lengths[0]);
    entry->plain_length = le32toh(lengths[1]);
    return 1;
}

// The header with its length; too large if the span is too short to tell.
static int64_t trailer_size(struct span end)
{
    uint32_t length = UINT32_MAX;
    int64_t before = end.size - (int64_t)sizeof length;
    if (before >= 0)
        span_take_record(&(struct span){end.spool, end.offset + before, sizeof length}, &length,
                         sizeof length);
    return le32toh(length) + (int64_t)sizeof length;
}

bool pack_header_open(const struct repository *repository, struct span end, int64_t size,
                      struct spool *out)
{
    int64_t trailer = trailer_size(end);
    const struct span sealed = {end.spool, end.offset + end.size - trailer,
                                trailer - (int64_t)sizeof(uint32_t)};
    if (trailer > MIN(end.size, LARGEST_HEADER) || !unseal(&repository->key, sealed, out))
        return false;
    struct span rest = spool_from(out, 0);
    struct pack_entry entry = {0};
    int r;
    while ((r = pack_header_next(&rest, &entry)) > 0)
        continue;
    return r == 0 && (int64_t)entry.offset + entry.length + trailer == size;
}

int pack_header_fetch(struct repository *repository, const struct digest *id, int64_t size,
                      struct spool *out, struct err *err)
{
    struct target *target = repository->target;
    const struct file_name name = {FILE_PACK, *id};
    if (size < 0 && (size = target->type->size(target, &name, err)) < 0)
        return (int)size;
    auto_spool struct spool end = {0};
    int64_t wanted = MIN(size, FIRST_FETCH_BYTES);
    while (wanted > spool_size(&end) && wanted <= MIN(size, LARGEST_HEADER)) {
        spool_truncate(&end, 0);
        if (target->type->get(target, &name, size - wanted, wanted, &end, err) < 0)
            return err_code(err);
        wanted = trailer_size(spool_from(&end, 0));
    }
    return pack_header_open(repository, spool_from(&end, 0), size, out)
               ? 0
               : repository_blame(&name, err);
}
