#include "restic/pack_check.h"

#include "restic/blob_reader.h"
#include "restic/lock.h"
#include "restic/pack_header.h"

enum { MEMORY_BYTES = 4 * 1024 * 1024 };

int pack_check(struct repository *repository, const struct pack *pack, struct err *err)
{
    const struct file_name name = {FILE_PACK, pack->id};
    auto_spool struct spool bytes = {.memory_bytes = MEMORY_BYTES};
    auto_spool struct spool header = {0};
    auto_spool struct spool plain = {0};
    int r = lock_tend(repository, err);
    if (r == 0)
        r = repository_fetch(repository, &name, &bytes, err);
    if (r < 0 && r != -ENOENT)
        return r;
    bool is_whole = r == 0 && spool_size(&bytes) == pack->size &&
                    pack_header_open(repository, spool_from(&bytes, 0), pack->size, &header);
    struct span entries = spool_from(&header, 0);
    struct pack_entry entry = {0};
    struct blob_copy copy;
    while (is_whole && pack_header_next(&entries, &entry) > 0) {
        spool_truncate(&plain, 0);
        is_whole = index_find_entry(repository, &pack->id, &entry, &copy) &&
                   copy.length == entry.length && copy.plain_length == entry.plain_length &&
                   blob_open(repository, &entry, (struct span){&bytes, entry.offset, entry.length},
                             &plain);
    }
    return is_whole ? 0 : repository_blame(&name, err);
}
