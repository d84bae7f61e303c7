// Blobs are mostly wanted in the order in which they were written, so a few windows on packs are
// kept, and they grow while the reading is in order. That spares a request for each small file.
#include "restic/blob_reader.h"

#include <string.h>
#include <sys/param.h>

#include "restic/compression.h"
#include "restic/lock.h"

enum { LEAST_READ_AHEAD = 16 * 1024, MOST_READ_AHEAD = 1024 * 1024, TREE_WINDOW = 256 * 1024 };

static int64_t largest_blob(enum blob_type type)
{
    return type == BLOB_TREE ? LARGEST_TREE_BLOB : LARGEST_DATA_BLOB;
}

bool blob_open(struct repository *repository, const struct pack_entry *entry, struct span sealed,
               struct spool *out)
{
    struct spool *packed = &repository->reader.packed;
    int64_t start = spool_size(out);
    spool_truncate(packed, 0);
    if (entry->plain_length <= largest_blob(entry->type) &&
        unseal(&repository->key, sealed, entry->plain_length ? packed : out) &&
        (!entry->plain_length ||
         decompress_span(spool_from(packed, 0), entry->plain_length, out))) {
        const struct digest found = digest_of_span(spool_from(out, start));
        if (digest_equal(&found, &entry->id))
            return true;
    }
    spool_truncate(out, start);
    return false;
}

static struct pack_window *bring_forward(struct repository *repository, size_t number)
{
    struct pack_window *windows = repository->reader.windows, chosen = windows[number];
    memmove(windows + 1, windows, number * sizeof *windows);
    windows[0] = chosen;
    return windows;
}

static int fetch_window(struct repository *repository, const struct blob_copy *copy,
                        bool is_in_order, struct err *err)
{
    const struct pack pack = index_pack_of(repository, copy);
    int64_t *ahead = &repository->reader.read_ahead;
    int64_t start = copy->offset, end = start + copy->length;
    // A directory is written after those within it, and read before them.
    if (copy->type == BLOB_TREE && !(pack.flags & PACK_IS_DAMAGED)) {
        start -= start % TREE_WINDOW;
        end = MAX(end, MIN(start + TREE_WINDOW, pack.size));
    } else if (!(pack.flags & PACK_IS_DAMAGED) && copy->length < MOST_READ_AHEAD / 4) {
        *ahead = MAX(LEAST_READ_AHEAD, is_in_order ? MIN(*ahead * 4, MOST_READ_AHEAD) : *ahead / 4);
        end = MAX(end, MIN(start + *ahead, pack.size));
    }
    struct pack_window *window = repository->reader.windows;
    struct target *target = repository->target;
    window->pack = 0;
    window->bytes.memory_bytes = MOST_READ_AHEAD;
    spool_truncate(&window->bytes, 0);
    if (target->type->get(target, &(struct file_name){FILE_PACK, pack.id}, start, end - start,
                          &window->bytes, err) < 0)
        return err_code(err);
    window->pack = copy->pack;
    window->offset = start;
    return 0;
}

// Afterwards the first window holds the blob.
static int find_window(struct repository *repository, const struct blob_copy *copy, struct err *err)
{
    size_t spare = PACK_WINDOWS - 1;
    bool is_in_order = copy->offset == 0;
    for (size_t i = 0; i < PACK_WINDOWS; i++) {
        const struct pack_window *window = &repository->reader.windows[i];
        int64_t end = window->offset + spool_size(&window->bytes);
        if (window->pack != copy->pack || copy->offset < window->offset || copy->offset > end)
            continue;
        if ((int64_t)copy->offset + copy->length <= end) {
            bring_forward(repository, i);
            return 0;
        }
        spare = i;
        is_in_order = true;
    }
    bring_forward(repository, spare);
    return fetch_window(repository, copy, is_in_order, err);
}

int blob_load_copy(struct repository *repository, const struct digest *id,
                   const struct blob_copy *copy, struct spool *out, struct err *err)
{
    if (lock_tend(repository, err) < 0)
        return err_code(err);
    int r = -EBADMSG;
    if (copy->length >= SEAL_OVERHEAD && copy->length - SEAL_OVERHEAD <= largest_blob(copy->type))
        r = find_window(repository, copy, err);
    struct pack_window *window = repository->reader.windows;
    const struct pack_entry entry = {*id, copy->type, .plain_length = copy->plain_length};
    if (r == 0 &&
        blob_open(repository, &entry,
                  (struct span){&window->bytes, copy->offset - window->offset, copy->length}, out))
        return 0;
    if (r < 0 && r != -EBADMSG && r != -ENOENT)
        return r;
    struct pack pack = index_pack_of(repository, copy);
    bool was_damaged = pack.flags & PACK_IS_DAMAGED;
    if (pack.size)
        index_flag_pack(repository, &pack, PACK_IS_DAMAGED | (r == -ENOENT ? PACK_IS_MISSING : 0));
    // A pack that is cut short may still hold this blob, if not all that was read ahead.
    if (r == -EBADMSG && pack.size && !was_damaged)
        return blob_load_copy(repository, id, copy, out, err);
    return err_set(err, -EBADMSG, "pack %s is %s", digest_hex(&pack.id).text,
                   r == -ENOENT ? "missing" : "damaged");
}

int blob_load(struct repository *repository, enum blob_type type, const struct digest *id,
              struct spool *out, struct err *err)
{
    struct blob_copy copy;
    unsigned number = 1;
    for (; index_find_copy(repository, type, id, number, &copy); number++) {
        int r = blob_load_copy(repository, id, &copy, out, err);
        if (r != -EBADMSG)
            return r;
    }
    return number > 1 ? -EBADMSG
                      : err_set(err, -EBADMSG, "no index of the repository has blob %.16s",
                                digest_hex(id).text);
}
