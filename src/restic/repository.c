// A repository's files, and the cache of its keys, snapshots and indexes. A file's name is its
// hash, so a copy needs no flush: one that is cut short is fetched again. A key's copy is only a
// spare: it never stands in for the target's, and is never dropped.
#include "restic/repository.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/str.h"
#include "codec/json_cursor.h"
#include "restic/compression.h"
#include "restic/index.h"
#include "restic/lock.h"
#include "tree/listing.h"

enum { COMPRESSED_MARK = 2, PIECE_BYTES = 64 * 1024 };

static int64_t largest_file(enum file_type type)
{
    return type == FILE_PACK ? INT64_C(4) << 30 : type == FILE_INDEX ? 256 << 20 : 1 << 20;
}

// Negative if files of this type are not cached.
static int open_cache(const struct repository *repository, enum file_type type)
{
    if (!repository->cache_fd || (type != FILE_KEY && type != FILE_SNAPSHOT && type != FILE_INDEX))
        return -1;
    mkdirat(repository->cache_fd, target_directory_of(type), 0700);
    return openat(repository->cache_fd, target_directory_of(type), O_RDONLY | O_CLOEXEC);
}

// An empty span drops the copy.
static void write_cache(const struct repository *repository, const struct file_name *name,
                        struct span bytes)
{
    auto_close int dir_fd = open_cache(repository, name->type);
    const struct sha256_hex id = digest_hex(&name->id);
    if (dir_fd < 0 || (name->type == FILE_KEY && !bytes.size))
        return;
    unlinkat(dir_fd, id.text, 0);
    auto_close int fd =
        bytes.size ? openat(dir_fd, id.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600) : -1;
    size_t size;
    for (const void *piece; fd >= 0 && (piece = span_take(&bytes, PIECE_BYTES, &size));)
        file_write_all(fd, piece, size);
}

static void read_cache(const struct repository *repository, const struct file_name *name,
                       struct spool *out)
{
    auto_close int dir_fd = open_cache(repository, name->type);
    auto_close int fd = openat(dir_fd, digest_hex(&name->id).text, O_RDONLY | O_CLOEXEC);
    for (ssize_t got;
         fd >= 0 && (got = read(fd, spool_reserve(out, PIECE_BYTES), PIECE_BYTES)) > 0;)
        spool_commit(out, (size_t)got);
}

// A prune deletes the data of a snapshot that a list has left out, so the target is asked about
// each that seems to have gone.
static int trim_cache(const struct repository *repository, enum file_type type, struct spool *out,
                      struct err *err)
{
    struct target *target = repository->target;
    struct span files = spool_from(out, 0);
    auto_close int dir_fd = open_cache(repository, type);
    auto_disk_table struct disk_table present = DISK_TABLE_OF(struct digest, sizeof(struct digest));
    auto_listing struct listing listing = {0};
    struct listed_file file;
    while (dir_fd >= 0 && span_take_record(&files, &file, sizeof file))
        disk_table_put(&present, &file.id);
    for (const char *name; dir_fd >= 0 && listing_next(&listing, dir_fd, &name) > 0;) {
        if (!digest_parse(name, &file.id) || disk_table_get(&present, &file.id))
            continue;
        file.size = type == FILE_SNAPSHOT
                        ? target->type->size(target, &(struct file_name){type, file.id}, err)
                        : -ENOENT;
        if (file.size >= 0)
            spool_add(out, &file, sizeof file);
        else if (file.size == -ENOENT)
            unlinkat(dir_fd, name, 0);
        else
            return err_code(err);
    }
    return 0;
}

int repository_list(struct repository *repository, enum file_type type, struct spool *out,
                    struct err *err)
{
    if (repository->target->type->list(repository->target, type, out, err) < 0)
        return err_code(err);
    return type == FILE_KEY ? 0 : trim_cache(repository, type, out, err);
}

int repository_blame(const struct file_name *name, struct err *err)
{
    return err_set(err, -EBADMSG, "the repository's file %s is damaged",
                   target_path_of(name, true).text);
}

static bool is_named_rightly(const struct file_name *name, struct span bytes)
{
    const struct digest found = digest_of_span(bytes);
    return digest_equal(&found, &name->id);
}

int repository_fetch(struct repository *repository, const struct file_name *name, struct spool *out,
                     struct err *err)
{
    struct target *target = repository->target;
    int64_t start = spool_size(out);
    read_cache(repository, name, out);
    bool is_cached = spool_size(out) > start && is_named_rightly(name, spool_from(out, start));
    if (is_cached && !repository->bypasses_cache && name->type != FILE_KEY)
        return 0;
    spool_truncate(out, start);
    int r = target->type->get(target, name, -1, largest_file(name->type), out, err);
    if (r == -EFBIG || (r == 0 && !is_named_rightly(name, spool_from(out, start))))
        r = repository_blame(name, err);
    // A good copy of a damaged file would hide the damage from the work that repairs it.
    if (r == -EBADMSG || (r == 0 && !is_cached))
        write_cache(repository, name, r < 0 ? (struct span){0} : spool_from(out, start));
    return r;
}

int repository_load(struct repository *repository, const struct file_name *name, struct spool *out,
                    struct err *err)
{
    auto_spool struct spool sealed = {0};
    auto_spool struct spool plain = {0};
    if (repository_fetch(repository, name, &sealed, err) < 0)
        return err_code(err);
    if (!unseal(&repository->key, spool_from(&sealed, 0), &plain) || !spool_size(&plain))
        return repository_blame(name, err);
    spool_free(&sealed);
    if (*(const char *)spool_view(&plain, 0, 1) == COMPRESSED_MARK)
        return decompress_span(spool_from(&plain, 1), largest_file(name->type), out)
                   ? 0
                   : repository_blame(name, err);
    struct span text = spool_from(&plain, 0);
    size_t size;
    for (const void *piece; (piece = span_take(&text, PIECE_BYTES, &size));)
        spool_add(out, piece, size);
    return 0;
}

int repository_load_json(struct repository *repository, const struct file_name *name,
                         struct arena *arena, struct json **ret, struct err *err)
{
    auto_spool struct spool text = {0};
    if (repository_load(repository, name, &text, err) < 0)
        return err_code(err);
    struct span cursor = spool_from(&text, 0);
    return json_cursor_object(&cursor, NULL, arena, ret, NULL) < 0 ? repository_blame(name, err)
                                                                   : 0;
}

int repository_put(struct repository *repository, enum file_type type, struct span bytes,
                   struct digest *ret_id, struct err *err)
{
    const struct file_name name = {type, digest_of_span(bytes)};
    *ret_id = name.id;
    if (repository->target->type->put(repository->target, &name, bytes, err) < 0)
        return err_code(err);
    write_cache(repository, &name, bytes);
    return 0;
}

int repository_save(struct repository *repository, enum file_type type, struct span text,
                    struct digest *ret_id, struct err *err)
{
    auto_spool struct spool packed = {0};
    auto_spool struct spool sealed = {0};
    if (repository->compresses) {
        spool_add(&packed, &(char){COMPRESSED_MARK}, 1);
        compress_span(text, &packed);
        text = spool_from(&packed, 0);
    }
    seal(&repository->key, text, &sealed);
    return repository_put(repository, type, spool_from(&sealed, 0), ret_id, err);
}

int repository_save_json(struct repository *repository, enum file_type type,
                         const struct json *document, struct digest *ret_id, struct err *err)
{
    auto_spool struct spool text = {0};
    json_write(&text.tail, document);
    return repository_save(repository, type, spool_from(&text, 0), ret_id, err);
}

int repository_remove(struct repository *repository, enum file_type type, const struct digest *id,
                      struct err *err)
{
    const struct file_name name = {type, *id};
    if (repository->target->type->remove(repository->target, &name, err) < 0)
        return err_code(err);
    write_cache(repository, &name, (struct span){0});
    return 0;
}

void repository_drop_unwritten(struct repository *repository)
{
    spool_free(&repository->new_index.text);
    for (size_t i = 0; i < BLOB_TYPES; i++) {
        spool_free(&repository->writer.packs[i].bytes);
        spool_free(&repository->writer.packs[i].header);
    }
    repository->writer.failure.code = 0;
}

void repository_close(struct repository *repository)
{
    if (!repository->target)
        return;
    lock_release(repository);
    repository->target->type->close(repository->target);
    repository->target = NULL;
    seal_key_free(&repository->key);
    index_unload(repository);
    repository_drop_unwritten(repository);
    spool_free(&repository->writer.packed);
    if (repository->writer.journal_fd > 0)
        close(repository->writer.journal_fd);
    for (size_t i = 0; i < PACK_WINDOWS; i++)
        spool_free(&repository->reader.windows[i].bytes);
    spool_free(&repository->reader.packed);
}
