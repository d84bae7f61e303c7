#include "cli/archive_directory.h"

#include <unistd.h>
#include <zlib.h>

#include "archive/gzip.h"
#include "archive/tar.h"
#include "base/file.h"
#include "base/str.h"
#include "crypto/sha256.h"

#define ORDER_FILE ".orlop-order"
#define SUPERSEDED_PREFIX ".orlop-passed-"
#define EXTENSION ".tar.gz"

enum { MOST_ORDER_BYTES = 16 << 20, CHUNK_BYTES = 64 * 1024 };

static const char *path_of(const struct archive_directory *directory, const char *name)
{
    return str_join(directory->arena, directory->path, "/", name, NULL);
}

void archive_directory_add(struct archive_directory *directory, const char *name)
{
    JSON_FOREACH (listed, directory->names)
        if (str_eq(listed->text, name))
            return;
    json_append(directory->names, json_build(directory->arena, "%s", name));
}

static bool is_archive(const char *name)
{
    return str_ends_with(name, EXTENSION) && !strchr(name, '\n');
}

int archive_directory_open(struct archive_directory *directory, struct err *err)
{
    const char **present;
    auto_buf struct buf order = {0};
    directory->names = json_new(directory->arena, JSON_ARRAY);
    if (dir_make_all(directory->path, 0700, err) < 0 ||
        dir_list(AT_FDCWD, directory->path, directory->arena, &present, err) < 0)
        return err_code(err);
    int r = file_read(AT_FDCWD, path_of(directory, ORDER_FILE), MOST_ORDER_BYTES, &order, err);
    if (r < 0 && r != -ENOENT)
        return r;
    for (char *rest = order.data, *name; (name = strsep(&rest, "\n"));)
        if (is_archive(name) && strv_contains(present, name))
            archive_directory_add(directory, name);
    for (; *present; present++) {
        // Delete partial files that a power cut left. They may take the space that the next archive
        // needs.
        if (str_after(*present, ".orlop-") && str_ends_with(*present, ".partial"))
            unlink(path_of(directory, *present));
        if (is_archive(*present))
            archive_directory_add(directory, *present);
    }
    return 0;
}

const char *archive_snapshot_id(const char *path, struct arena *arena)
{
    auto_close int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    struct copy_control control = {0};
    struct fd_source file = fd_source(fd, &control);
    auto_gzip_source struct gzip_source gzip = gzip_source(&file.source);
    const char *comment = NULL;
    struct json *manifest;
    struct err ignored;
    if (fd < 0 || tar_read_comment(&gzip.source, arena, &comment, &ignored) < 0 || !comment ||
        json_parse(arena, comment, strlen(comment), &manifest, &ignored) < 0)
        return NULL;
    return json_get_string(manifest, "id");
}

const char *archive_directory_name_for(const struct archive_directory *directory,
                                       const struct json *snapshot)
{
    struct arena *arena = directory->arena;
    const char *id = json_get_string(snapshot, "id"), *at = json_get_string(snapshot, "createdAt");
    // Without colons, which FAT lacks and tar takes for a host's name.
    const char *time = arena_printf(arena, "%.13s%.2s%.3s", at, at + 14, at + 17);
    const char *usual = arena_printf(arena, "%s_%s" EXTENSION, time, directory->volume_id);
    // For when another snapshot of the same second has the usual name.
    const char *distinct = arena_printf(arena, "%s_%08x_%s" EXTENSION, time, (unsigned)str_hash(id),
                                        directory->volume_id);
    if (access(path_of(directory, distinct), F_OK) == 0)
        return distinct;
    const char *holder = archive_snapshot_id(path_of(directory, usual), arena);
    return holder && !str_eq(holder, id) ? distinct : usual;
}

bool archive_directory_owns(const struct archive_directory *directory, const char *name)
{
    return str_ends_with(name,
                         str_join(directory->arena, "_", directory->volume_id, EXTENSION, NULL));
}

int archive_directory_remove(struct archive_directory *directory, const char *name, struct err *err)
{
    const char *path = path_of(directory, name);
    if (unlink(path) < 0)
        return err_sys(err, "remove %s", path);
    unlink(str_join(directory->arena, path, ".sha256", NULL));
    return 0;
}

static int save_if_changed(const struct archive_directory *directory, const char *name,
                           const struct buf *text, struct err *err)
{
    auto_buf struct buf old = {0};
    auto_close int fd = open(directory->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return err_sys(err, "open %s", directory->path);
    file_read(fd, name, MOST_ORDER_BYTES, &old, err);
    if (str_eq(buf_text(&old), buf_text(text)) ||
        file_replace(fd, name, buf_text(text), text->length, err) == 0)
        return 0;
    return err_wrap(err, "%s", directory->path);
}

int archive_directory_save(const struct archive_directory *directory, struct err *err)
{
    auto_buf struct buf order = {0};
    JSON_FOREACH (name, directory->names)
        if (access(path_of(directory, name->text), F_OK) == 0 || errno != ENOENT)
            buf_printf(&order, "%s\n", name->text);
    return save_if_changed(directory, ORDER_FILE, &order, err);
}

static const char *superseded_file(const struct archive_directory *directory)
{
    return str_join(directory->arena, SUPERSEDED_PREFIX, directory->volume_id, NULL);
}

int archive_directory_note_superseded(const struct archive_directory *directory,
                                      const struct json *const *snapshots, struct err *err)
{
    auto_buf struct buf ids = {0};
    for (; *snapshots; snapshots++)
        buf_printf(&ids, "%s\n", json_get_string(*snapshots, "id"));
    return save_if_changed(directory, superseded_file(directory), &ids, err);
}

const char *archive_directory_newer_than(const struct archive_directory *directory,
                                         const struct json *snapshot)
{
    auto_buf struct buf ids = {0};
    struct err ignored;
    file_read(AT_FDCWD, path_of(directory, superseded_file(directory)), MOST_ORDER_BYTES, &ids,
              &ignored);
    bool is_superseded = false;
    for (char *rest = ids.data, *id; (id = strsep(&rest, "\n"));)
        is_superseded |= str_eq(id, json_get_string(snapshot, "id"));
    const char *last = NULL;
    JSON_FOREACH (name, directory->names)
        if (is_superseded && archive_directory_owns(directory, name->text))
            last = name->text;
    return last;
}

// An archive is verified against its .sha256 file if it has one, and otherwise by gzip's CRC.
struct check {
    struct buf expected_sum;
    struct sha256 *digest;
    z_stream zlib;
    int zlib_status;
    unsigned char chunk[CHUNK_BYTES], unpacked[CHUNK_BYTES];
};

static bool has_checksum(const struct check *check)
{
    return strspn(buf_text(&check->expected_sum), "0123456789abcdef") == SHA256_HEX_DIGITS;
}

static void check_chunk(struct check *check, size_t size)
{
    if (has_checksum(check)) {
        sha256_update(check->digest, check->chunk, size);
        return;
    }
    check->zlib.next_in = check->chunk;
    check->zlib.avail_in = (unsigned)size;
    while (check->zlib_status == Z_OK && check->zlib.avail_in) {
        check->zlib.next_out = check->unpacked;
        check->zlib.avail_out = sizeof check->unpacked;
        check->zlib_status = inflate(&check->zlib, Z_NO_FLUSH);
    }
}

static bool is_whole(const struct check *check)
{
    if (!has_checksum(check))
        return check->zlib_status == Z_STREAM_END;
    return str_after(check->expected_sum.data, sha256_hex(check->digest).text);
}

int archive_verify(const char *path, struct err *err)
{
    enum { GZIP_WINDOW = MAX_WBITS + 16 };
    auto_close int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return err_sys(err, "read %s", path);
    auto_free struct check *check = xzalloc(sizeof *check);
    if (inflateInit2(&check->zlib, GZIP_WINDOW) != Z_OK)
        return err_set(err, -ENOMEM, "out of memory");
    auto_free char *sum_path = xprintf("%s.sha256", path);
    file_read(AT_FDCWD, sum_path, CHUNK_BYTES, &check->expected_sum, err);
    check->digest = sha256_new();

    ssize_t got;
    while ((got = read(fd, check->chunk, sizeof check->chunk)) > 0)
        check_chunk(check, (size_t)got);
    int r = 0;
    // EIO from a bad sector counts as a damaged archive.
    if (got < 0 && errno != EIO)
        r = err_sys(err, "read %s", path);
    else if (got < 0 || !is_whole(check))
        r = err_set(err, -EBADMSG, "%s is cut short or damaged", path);
    // The pods need the page cache more, and the next check should read the disk.
    posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
    inflateEnd(&check->zlib);
    free(check->digest);
    buf_free(&check->expected_sum);
    return r;
}
