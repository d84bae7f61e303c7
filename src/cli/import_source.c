#include "cli/import_source.h"

#include <stdio.h>
#include <unistd.h>

#include "archive/gzip.h"
#include "archive/tar.h"
#include "base/file.h"
#include "base/str.h"

enum { NEWEST_FORMAT = 1, LONGEST_HEAD = 16 * 1024 * 1024 };

struct archive_reader {
    struct source stream;
    struct import_source *source;
};

static int read_and_keep(struct source *stream, void *bytes, size_t size, struct err *err)
{
    struct import_source *source = CONTAINER_OF(stream, struct archive_reader, stream)->source;
    if (source->head.length > LONGEST_HEAD)
        return err_set(err, -EINVAL, "the archive is damaged: its first header does not end");
    int got = decompressor_read(source->archive, bytes, size, err);
    if (got > 0)
        buf_add(&source->head, bytes, (size_t)got);
    return got;
}

static int read_manifest(struct import_source *source, struct arena *arena, struct err *err)
{
    struct archive_reader reader = {{read_and_keep, &(struct copy_control){0}}, source};
    auto_gzip_source struct gzip_source gzip = gzip_source(&reader.stream);
    const char *comment;
    if (tar_read_comment(&gzip.source, arena, &comment, err) < 0)
        return err_code(err);
    if (!comment || json_parse(arena, comment, strlen(comment), &source->manifest, err) < 0 ||
        !json_member(source->manifest, "orlop"))
        source->manifest = NULL;
    if (json_get_int(source->manifest, "orlop", 0) > NEWEST_FORMAT)
        return err_set(err, -EINVAL, "the archive needs a newer Orlop; tar can still extract it");
    return 0;
}

int import_source_open(struct import_source *source, const char *path, struct arena *arena,
                       struct err *err)
{
    source->fd = str_eq(path, "-") ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    struct stat status;
    if (source->fd < 0 || fstat(source->fd, &status) < 0)
        return err_sys(err, "open it");
    if (isatty(source->fd))
        return err_set(err, -EINVAL, "that is a terminal; pipe an archive in, or name a file");
    if (S_ISDIR(status.st_mode))
        return 0;
    source->start = S_ISREG(status.st_mode) ? lseek(source->fd, 0, SEEK_CUR) : -1;
    return decompressor_open(source->fd, &source->archive, err) < 0
               ? err_code(err)
               : read_manifest(source, arena, err);
}

static int start_again(struct import_source *source, struct err *err)
{
    buf_free(&source->head);
    decompressor_free(&source->archive);
    if (lseek(source->fd, source->start, SEEK_SET) < 0)
        return err_sys(err, "go back to its start");
    return decompressor_open(source->fd, &source->archive, err);
}

static int read_on(struct source *stream, void *bytes, size_t size, struct err *err)
{
    struct import_source *source = CONTAINER_OF(stream, struct archive_reader, stream)->source;
    return decompressor_read(source->archive, bytes, size, err);
}

static int read_through(struct import_source *source, struct footprint *ret, struct err *err)
{
    if (isatty(STDERR_FILENO))
        fputs("Measuring the archive, which --size would spare.\n", stderr);
    struct archive_reader reader = {{read_on, &(struct copy_control){0}}, source};
    auto_gzip_source struct gzip_source gzip = gzip_source(&reader.stream);
    if (start_again(source, err) < 0 || tar_measure(&gzip.source, ret, err) < 0)
        return err_code(err);
    return start_again(source, err);
}

int import_source_measure(struct import_source *source, bool may_read_twice, struct footprint *ret,
                          struct err *err)
{
    const struct json *stated = json_member(source->manifest, "footprint");
    if (source->archive && (stated || !may_read_twice || source->start < 0)) {
        int64_t bytes =
            json_get_int(stated, "bytes", json_get_int(source->manifest, "usedBytes", 0));
        int64_t inodes = json_get_int(stated, "inodes", 0);
        *ret = (struct footprint){bytes > 0 ? bytes : 0, inodes > 0 ? inodes : 0};
        return 0;
    }
    int r = source->archive ? read_through(source, ret, err)
                            : tree_footprint(source->fd, NULL, ret, err);
    ret->bytes += !ret->bytes; // 0 would mean "unknown", so an empty source counts as 1
    return r;
}

bool import_source_is_still_there(const struct import_source *source)
{
    struct stat status;
    return fstat(source->fd, &status) == 0 && status.st_nlink > 0 &&
           (S_ISREG(status.st_mode) || S_ISDIR(status.st_mode));
}

void import_source_close(struct import_source *source)
{
    decompressor_free(&source->archive);
    buf_free(&source->head);
    fd_close(&source->fd);
}
