#include "restic/index_writer.h"

#include <inttypes.h>
#include <stdio.h>

#include "restic/lock.h"

enum { FULL_TEXT_BYTES = 256 * 1024 };

int index_writer_flush(struct repository *repository, struct err *err)
{
    struct spool *text = &repository->new_index.text;
    if (!spool_size(text))
        return 0;
    spool_add_text(text, "]}]}\n");
    // Without the lock, a prune may have deleted the packs, since no index had them.
    int r = lock_confirm(repository, err);
    if (r == 0)
        r = repository_save(repository, FILE_INDEX, spool_from(text, 0), &(struct digest){0}, err);
    spool_free(text);
    return r;
}

int index_writer_add(struct repository *repository, const struct digest *pack,
                     const struct pack_entry *entry, struct err *err)
{
    struct spool *text = &repository->new_index.text;
    char line[192];
    if (spool_size(text) && digest_equal(pack, &repository->new_index.pack)) {
        spool_add_text(text, ",");
    } else {
        if (spool_size(text) >= FULL_TEXT_BYTES && index_writer_flush(repository, err) < 0)
            return err_code(err);
        snprintf(line, sizeof line, "%s{\"id\":\"%s\",\"blobs\":[",
                 spool_size(text) ? "]}," : "{\"packs\":[", digest_hex(pack).text);
        spool_add_text(text, line);
        repository->new_index.pack = *pack;
    }
    snprintf(line, sizeof line,
             "{\"id\":\"%s\",\"type\":\"%s\",\"offset\":%" PRIu32 ",\"length\":%" PRIu32,
             digest_hex(&entry->id).text, entry->type == BLOB_TREE ? "tree" : "data", entry->offset,
             entry->length);
    spool_add_text(text, line);
    snprintf(line, sizeof line, ",\"uncompressed_length\":%" PRIu32 "}", entry->plain_length);
    spool_add_text(text, entry->plain_length ? line : "}");
    return 0;
}
