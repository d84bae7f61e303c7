// Extracting changes nothing outside the target folder, and makes an image no larger than it may
// be. A tree that was extracted can be exported and extracted again into the size that was measured
// for it, and is always removable.
#include <stdio.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "archive/gzip.h"
#include "archive/tar_format.h"
#include "surroundings.h"
#include "tree/remove.h"

enum { MOST_BYTES = 256 * 1024 };

const char *const fuzz_words[] = {"../",
                                  "../outside",
                                  "outside/file",
                                  "/proc/self/cwd/outside",
                                  "link/",
                                  "ustar",
                                  "path=",
                                  "linkpath=",
                                  "size=",
                                  "mtime=-1.5",
                                  "SCHILY.xattr.user.",
                                  "SCHILY.acl.default=",
                                  "GNU.sparse.major=1",
                                  "GNU.sparse.numblocks=1",
                                  "GNU.sparse.map=0,4",
                                  "GNU.sparse.offset=",
                                  "LIBARCHIVE.xattr.user.",
                                  "user:root:rwx:0",
                                  "D",
                                  "comment=socket",
                                  "77777777777",
                                  "\x80",
                                  "\xff",
                                  "1",
                                  "2",
                                  "5",
                                  "L",
                                  "K",
                                  "S",
                                  "x",
                                  "g",
                                  NULL};

static void set_checksum(struct tar_header *header)
{
    snprintf(header->checksum, sizeof header->checksum, "%07o", (unsigned)tar_checksum(header));
}

static struct tar_header *add_entry(struct buf *out, char type, const char *name, const char *link,
                                    const char *data)
{
    struct tar_header header = {.mode = "755", .type = type, .magic = "ustar"};
    size_t start = out->length, size = strlen(data);
    snprintf(header.name, sizeof header.name, "%s", name);
    snprintf(header.link, sizeof header.link, "%s", link);
    snprintf(header.size, sizeof header.size, "%o", (unsigned)size);
    buf_add(out, &header, sizeof header);
    buf_add(out, data, size);
    buf_add(out, (char[TAR_BLOCK]){0}, tar_padding((int64_t)size));
    return (struct tar_header *)(out->data + start);
}

// Few mutations would get past a checksum, or keep the archive's end, so both are supplied.
static int as_file(const char *bytes, size_t size)
{
    auto_buf struct buf archive = {0};
    buf_add(&archive, bytes, size);
    for (size_t at = 0; at + TAR_BLOCK <= size; at += TAR_BLOCK) {
        struct tar_header *header = (struct tar_header *)(archive.data + at);
        if (memcmp(header->magic, "ustar", 5) == 0)
            set_checksum(header);
    }
    buf_add(&archive, (char[2 * TAR_BLOCK]){0}, 2 * TAR_BLOCK);
    int fd = memfd_create("archive", 0);
    CHECK(file_write_all(fd, archive.data, archive.length) == 0);
    return fd;
}

static struct fd_source from_start(int fd, struct copy_control *control, int64_t budget_bytes)
{
    CHECK(lseek(fd, 0, SEEK_SET) == 0);
    *control = (struct copy_control){.budget_bytes = budget_bytes};
    return fd_source(fd, control);
}

static bool is_harmless(int fd)
{
    struct copy_control control;
    struct err err;
    struct fd_source file = from_start(fd, &control, 0);
    auto_gzip_source struct gzip_source in = gzip_source(&file.source);
    auto_tar_entry struct tar_entry entry = {0};
    int steps_up = 0;
    while (tar_read_entry(&in.source, &entry, &err) > 0) {
        if (!entry_is_harmless(entry.path, entry.link, &entry.inode, &steps_up))
            return false;
        if (tar_skip_data(&in.source, entry.stored_bytes, &err) < 0)
            return true;
    }
    return true;
}

// Into a new folder, which it then exports to `export_fd` unless that is negative, and removes.
static bool extract_tree(int fd, int64_t most_bytes, int export_fd)
{
    struct copy_control control;
    struct err err = {0};
    auto_buf struct buf before = {0}, after = {0};
    CHECK(mkdirat(parent_fd, "target", 0700) == 0);
    auto_close int root_fd = dir_open(parent_fd, "target", &err);
    describe_surroundings(true, &before);

    struct fd_source file = from_start(fd, &control, INT64_MAX);
    auto_gzip_source struct gzip_source in = gzip_source(&file.source);
    CHECK(fchdir(parent_fd) == 0);
    int r = tar_extract_tree(&in.source, root_fd, most_bytes, &err);
    CHECK(fchdir(home_fd) == 0);
    CHECK(r >= 0 || fuzz_is_explained(r, &err));
    describe_surroundings(false, &after);
    CHECK(str_eq(before.data, after.data));

    if (r >= 0 && export_fd >= 0) {
        struct fd_sink exported = fd_sink(from_start(export_fd, &control, INT64_MAX).fd, &control);
        auto_gzip_sink struct gzip_sink out = gzip_sink(&exported.sink);
        CHECK(tar_write_tree(&out.sink, "comment", root_fd, &err) == 0);
    }
    CHECK(tree_remove(parent_fd, "target", NULL, &err) == 0);
    return r >= 0;
}

static void extract_image(int fd)
{
    struct copy_control control;
    auto_close int image_fd = memfd_create("image", 0);
    struct fd_source file = from_start(fd, &control, INT64_MAX);
    auto_gzip_source struct gzip_source in = gzip_source(&file.source);
    tar_extract_image(&in.source, image_fd, MOST_BYTES, &(struct err){0});
    CHECK(lseek(image_fd, 0, SEEK_END) <= MOST_BYTES);
}

static void end_seed(struct buf *seed)
{
    fuzz_add_seed(seed->data, seed->length);
    buf_free(seed);
}

void fuzz_seeds(struct arena *arena)
{
    if (!make_surroundings(arena))
        return;
    struct err err = {0};

    struct buf seed = {0};
    add_entry(&seed, '2', "link", "../outside", "");
    add_entry(&seed, '0', "linl/file", "", "data");
    add_entry(&seed, '1', "hard", "linl/file", "");
    end_seed(&seed);
    add_entry(&seed, '2', "link", PARENT "outside/file", "");
    add_entry(&seed, '0', "link", "", "data");
    add_entry(&seed, '6', "a/b/fifo", "", "");
    end_seed(&seed);
    add_entry(&seed, 'g', "", "", "13 comment=c\n");
    add_entry(&seed, 'x', "", "",
              "13 mtime=1.5\n12 path=a/b\n"
              "53 SCHILY.acl.access=user::rwx,group::r-x,other::---\n");
    add_entry(&seed, '5', "folder", "", "");
    end_seed(&seed);
    add_entry(&seed, 'D', "listed/", "", "Yfile");
    add_entry(&seed, 'x', "", "",
              "26 GNU.sparse.numblocks=1\n21 GNU.sparse.size=9\n22 GNU.sparse.map=2,4\n"
              "30 LIBARCHIVE.xattr.user.a=Yg\n");
    add_entry(&seed, '0', "listed/file", "", "data");
    end_seed(&seed);
    add_entry(&seed, '5', ".", "", ""); // so that no time in the export is the present
    add_entry(&seed, 'L', "", "", "long-name");
    struct tar_header *sparse = add_entry(&seed, 'S', "sparse", "", "data");
    memcpy(sparse->gnu.extents[0],
           "00000010000\0"
           "4",
           13);
    memcpy(sparse->gnu.size, "20000", 5);

    // Orlop's own export of that: compressed, and with a pax map of holes.
    auto_close int fd = as_file(seed.data, seed.length), export_fd = memfd_create("export", 0);
    end_seed(&seed);
    CHECK(extract_tree(fd, MOST_BYTES, export_fd));
    CHECK(file_read(AT_FDCWD, arena_printf(arena, "/proc/self/fd/%d", export_fd), MOST_BYTES, &seed,
                    &err) == 0);
    end_seed(&seed);
    struct copy_control control;
    struct fd_source file = from_start(export_fd, &control, 0);
    auto_gzip_source struct gzip_source in = gzip_source(&file.source);
    while (source_read_exactly(&in.source, buf_reserve(&seed, TAR_BLOCK), TAR_BLOCK, &err) == 0)
        buf_commit(&seed, TAR_BLOCK);
    end_seed(&seed);
}

bool fuzz_one(struct arena *arena, const char *bytes, size_t size)
{
    CHECK(geteuid() == 0);
    auto_close int fd = as_file(bytes, size), export_fd = memfd_create("export", 0);
    extract_image(fd);
    if (!is_harmless(fd) || !extract_tree(fd, MOST_BYTES, export_fd))
        return false;
    struct copy_control control;
    struct footprint measured;
    struct fd_source file = from_start(export_fd, &control, 0);
    auto_gzip_source struct gzip_source in = gzip_source(&file.source);
    CHECK(tar_measure(&in.source, &measured, &(struct err){0}) == 0);
    CHECK(extract_tree(export_fd, measured.bytes, -1));
    return true;
}
