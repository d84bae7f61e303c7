#include "restic/target/target.h"

#include <stdio.h>

#include "base/str.h"

const char *target_directory_of(enum file_type type)
{
    static const char names[][10] = {
        [FILE_CONFIG] = "config",      [FILE_KEY] = "keys",    [FILE_LOCK] = "locks",
        [FILE_SNAPSHOT] = "snapshots", [FILE_INDEX] = "index", [FILE_PACK] = "data"};
    return names[type];
}

struct file_path target_path_of(const struct file_name *name, bool has_subdirectories)
{
    struct file_path path;
    const struct sha256_hex id = digest_hex(&name->id);
    snprintf(path.text, sizeof path.text,
             name->type == FILE_CONFIG                       ? "%s"
             : name->type == FILE_PACK && has_subdirectories ? "%s/%.2s/%s"
                                                             : "%s/%s",
             target_directory_of(name->type), id.text, id.text);
    return path;
}

struct digest digest_of_span(struct span bytes)
{
    enum { PIECE_BYTES = 64 * 1024 };
    auto_free struct sha256 *hash = sha256_new();
    size_t size;
    for (const void *piece; (piece = span_take(&bytes, PIECE_BYTES, &size));)
        sha256_update(hash, piece, size);
    return sha256_digest(hash);
}

int target_add_listed(struct spool *out, const char *name, int64_t size, struct err *err)
{
    struct listed_file file = {.size = size};
    if (spool_size(out) >= TARGET_MOST_FILES * (int64_t)sizeof file)
        return err_set(err, -EFBIG, "the repository has more than the limit of %d files",
                       TARGET_MOST_FILES);
    if (digest_parse(name, &file.id))
        spool_add(out, &file, sizeof file);
    return 0;
}

int target_open(struct arena *arena, const struct target_options *options, struct target **ret,
                struct err *err)
{
    const char *address = options->address, *rest;
    int r = (rest = str_after(address, "rest:")) ? rest_target_open(arena, rest, options, ret, err)
            : (rest = str_after(address, "s3:"))
                ? s3_target_open(arena, rest, options, ret, err)
                : directory_target_open(arena, address, options, ret, err);
    if (r == 0)
        (*ret)->address = address;
    return r;
}
