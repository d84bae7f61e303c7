// Writes a tree or a disk image as a pax archive, with holes in GNU's sparse format 1.0.
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "archive/acl_text.h"
#include "archive/tar_format.h"
#include "archive/tar_links.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/str.h"
#include "tree/file_data.h"
#include "tree/page_cache.h"
#include "tree/walk.h"

enum { BLOCK_BYTES = 4096, READ_BYTES = 64 * 1024 };

static const char zeros[2 * TAR_BLOCK];

static size_t digits_of(size_t number)
{
    size_t digits = 1;
    while (number /= 10)
        digits++;
    return digits;
}

static void add_record(struct buf *pax, const char *key, const char *value, size_t length)
{
    // A record's length counts its own digits.
    size_t rest = strlen(key) + length + strlen(" =\n"), total = rest;
    while (total != rest + digits_of(total))
        total++;
    buf_commit(pax, (size_t)snprintf(buf_reserve(pax, total), total, "%zu %s=", total, key));
    buf_add(pax, value, length);
    buf_add_char(pax, '\n');
}

static void add_text(struct buf *pax, const char *key, const char *text)
{
    add_record(pax, key, text, strlen(text));
}

static void add_number(struct buf *pax, const char *key, int64_t number)
{
    auto_free char *text = xprintf("%" PRId64, number);
    add_text(pax, key, text);
}

static void add_time(struct buf *pax, const char *key, struct timespec time)
{
    char text[48];
    if (time.tv_sec < 0 && time.tv_nsec)
        snprintf(text, sizeof text, "-%" PRId64 ".%09" PRId64, -(time.tv_sec + 1),
                 NS_PER_SECOND - time.tv_nsec);
    else
        snprintf(text, sizeof text, "%" PRId64 ".%09ld", time.tv_sec, time.tv_nsec);
    add_text(pax, key, text);
}

// An ACL goes in twice, for `tar --xattrs` and for `tar --acls`.
static void add_attribute(struct buf *pax, const struct attribute *attribute)
{
    auto_buf struct buf key = {0};
    buf_add_text(&key, PAX_ATTRIBUTE);
    for (const char *c = attribute->name; *c; c++)
        buf_printf(&key, *c == '%' || *c == '=' ? "%%%02X" : "%c", *c);
    add_record(pax, key.data, attribute->value, attribute->length);

    const char *kind = str_after(attribute->name, ACL_ATTRIBUTE);
    if (!kind)
        return;
    auto_buf struct buf text = {0};
    auto_free char *acl_key = xprintf(ACL_PAX_KEY "%s", kind);
    acl_to_text(attribute->value, attribute->length, &text);
    add_text(pax, acl_key, buf_text(&text));
}

// A number that does not fit is written as 0, and false returned.
static bool set_octal(char *field, size_t size, int64_t number)
{
    bool fits = number >= 0 && number >> 3 * (size - 1) == 0;
    // By hand, since snprintf took a tenth of the time for a small file.
    field[--size] = '\0';
    for (number = fits ? number : 0; size > 0; number /= 8)
        field[--size] = (char)('0' + number % 8);
    return fits;
}
#define SET_OCTAL(field, number) set_octal(field, sizeof(field), number)

static int write_header(struct sink *out, struct tar_header *header, const char *name,
                        struct err *err)
{
    memcpy(header->name, name, strnlen(name, sizeof header->name));
    memcpy(header->magic, "ustar\00000", sizeof header->magic);
    SET_OCTAL(header->checksum, tar_checksum(header));
    return sink_write(out, header, sizeof *header, err);
}

static int write_padded(struct sink *out, const struct buf *text, struct err *err)
{
    if (sink_write(out, text->data, text->length, err) < 0)
        return err_code(err);
    return sink_write(out, zeros, tar_padding((int64_t)text->length), err);
}

static int write_pax(struct sink *out, char type, const struct buf *pax, struct err *err)
{
    if (pax->length > TAR_LARGEST_HEADER)
        return err_set(err, -EINVAL, "its path and attributes take more than %d bytes",
                       TAR_LARGEST_HEADER);
    struct tar_header header = {.type = type, .mode = "0000600"};
    SET_OCTAL(header.size, (int64_t)pax->length);
    return write_header(out, &header, "PaxHeader", err) < 0 ? err_code(err)
                                                            : write_padded(out, pax, err);
}

// Lists the file's data extents once, before any is read: SEEK_DATA reports preallocated space as
// data once it is in the page cache, so a second look could disagree with the header.
static int find_extents(int fd, struct tar_entry *entry, struct err *err)
{
    int64_t size = entry->inode.size;
    struct file_data data = {.fd = fd, .size = size};
    // One block that is allocated can hold no hole.
    if (size <= BLOCK_BYTES && entry->inode.allocated_bytes >= BLOCK_BYTES)
        data.end = size;
    else
        page_cache_take_over(fd);
    for (int64_t end = 0, count = 1; end < size; count++) {
        if (file_data_seek(&data, end, err) < 0)
            return err_code(err);
        end = count == TAR_MOST_EXTENTS ? size : data.end;
        buf_add(&entry->extents, &(struct tar_extent){data.start, end - data.start},
                sizeof(struct tar_extent));
        entry->stored_bytes += end - data.start;
    }
    return 0;
}

static int write_range(struct sink *out, int fd, int64_t offset, int64_t end, struct err *err)
{
    auto_free char *chunk = xmalloc((size_t)MIN(end - offset, READ_BYTES));
    bool cold = page_cache_fetch(fd, offset, (size_t)(end - offset));
    for (int64_t at = offset, got; at < end; at += got) {
        got = pread(fd, chunk, (size_t)MIN(end - at, READ_BYTES), at);
        if (got <= 0)
            return got < 0 ? err_sys(err, "read") : err_set(err, -EAGAIN, "it has shrunk");
        if (sink_write(out, chunk, (size_t)got, err) < 0)
            return err_code(err);
        out->control->done_bytes += got;
    }
    if (cold)
        page_cache_drop(fd, offset, (size_t)(end - offset));
    return 0;
}

static int write_data(struct sink *out, int fd, const struct tar_entry *entry, struct err *err)
{
    const struct tar_extent *extents = (const void *)entry->extents.data;
    for (size_t i = 0; i < entry->extents.length / sizeof *extents; i++) {
        int64_t end = extents[i].offset + extents[i].length;
        for (int64_t at = extents[i].offset; at < end; at += PAGE_CACHE_CHUNK)
            if (write_range(out, fd, at, end - at < PAGE_CACHE_CHUNK ? end : at + PAGE_CACHE_CHUNK,
                            err) < 0)
                return err_code(err);
    }
    return sink_write(out, zeros, tar_padding(entry->stored_bytes), err);
}

// GNU's sparse format 1.0: a map in text comes before the data.
static void describe_holes(const struct tar_entry *entry, struct buf *pax, struct buf *map)
{
    add_text(pax, PAX_SPARSE "major", "1");
    add_text(pax, PAX_SPARSE "minor", "0");
    add_text(pax, PAX_SPARSE "name", entry->path);
    add_number(pax, PAX_SPARSE "realsize", entry->inode.size);
    const struct tar_extent *extents = (const void *)entry->extents.data;
    size_t count = entry->extents.length / sizeof *extents;
    buf_printf(map, "%zu\n", count);
    for (size_t i = 0; i < count; i++)
        buf_printf(map, "%" PRId64 "\n%" PRId64 "\n", extents[i].offset, extents[i].length);
    buf_add(map, zeros, tar_padding((int64_t)map->length));
}

// `data_fd` is negative for anything but the first name of a regular file.
static int write_entry(struct sink *out, struct tar_entry *entry, int data_fd, struct err *err)
{
    const struct inode *inode = &entry->inode;
    auto_buf struct buf pax = {0};
    auto_buf struct buf map = {0};
    if (data_fd >= 0 && find_extents(data_fd, entry, err) < 0)
        return err_code(err);
    bool is_sparse = data_fd >= 0 && entry->stored_bytes < inode->size;
    if (is_sparse)
        describe_holes(entry, &pax, &map);
    else
        add_text(&pax, "path", entry->path);

    struct tar_header header = {.type = entry->is_hard_link ? '1' : '0'};
    for (size_t i = 0; !entry->is_hard_link && i < ARRAY_LEN(tar_file_types); i++)
        if (tar_file_types[i] == (inode->mode & S_IFMT))
            header.type = (char)('0' + i);
    if (S_ISSOCK(inode->mode))
        add_text(&pax, "comment", PAX_SOCKET_COMMENT);
    if (entry->link) {
        add_text(&pax, "linkpath", entry->link);
        memcpy(header.link, entry->link, strnlen(entry->link, sizeof header.link));
    }
    int64_t size = (int64_t)map.length + entry->stored_bytes;
    if (!SET_OCTAL(header.size, size))
        add_number(&pax, "size", size);
    if (!SET_OCTAL(header.uid, inode->uid))
        add_number(&pax, "uid", inode->uid);
    if (!SET_OCTAL(header.gid, inode->gid))
        add_number(&pax, "gid", inode->gid);
    SET_OCTAL(header.mode, inode->mode & 07777);
    SET_OCTAL(header.mtime, inode->modified.tv_sec);
    SET_OCTAL(header.major, major(inode->special_device));
    SET_OCTAL(header.minor, minor(inode->special_device));
    add_time(&pax, "mtime", inode->modified);
    add_time(&pax, "atime", inode->accessed);
    for (const struct attribute *each = entry->attributes; each; each = each->next)
        add_attribute(&pax, each);

    // A sparse file gets a placeholder name in the ustar header. Otherwise a tar that does not know
    // the format would extract the map and the packed data under the real name.
    const char *name =
        is_sparse ? arena_printf(&entry->arena, "GNUSparseFile.0/%s", entry->path) : entry->path;
    if (write_pax(out, 'x', &pax, err) < 0 || write_header(out, &header, name, err) < 0 ||
        write_padded(out, &map, err) < 0)
        return err_code(err);
    return write_data(out, data_fd, entry, err);
}

// `fd` pins the file, or is the open directory.
static int write_inode(struct sink *out, const char *path, int fd, const struct inode *inode,
                       struct err *err)
{
    auto_tar_entry struct tar_entry entry = {.path = path, .inode = *inode};
    auto_close int data_fd = S_ISREG(inode->mode) ? inode_open_pinned(fd) : -1;
    if (S_ISREG(inode->mode) && data_fd < 0)
        return err_set(err, data_fd, "open: %s", strerror(-data_fd));
    if (metadata_read_attributes(data_fd < 0 ? fd : data_fd, true, &entry.arena, &entry.attributes,
                                 err) < 0)
        return err_code(err);
    char destination[PATH_MAX + 1];
    if (S_ISLNK(inode->mode)) {
        ssize_t length = readlinkat(fd, "", destination, PATH_MAX);
        if (length < 0)
            return err_sys(err, "read the link");
        entry.link = arena_strndup(&entry.arena, destination, (size_t)length);
    }
    return write_entry(out, &entry, data_fd, err);
}

static int write_visited(struct sink *out, struct walk *walk, const char *path,
                         const char *first_path, struct err *err)
{
    auto_close int pin_fd = walk->step == WALK_FILE ? walk_pin(walk, err) : -1;
    if (walk->disturbed || walk->step == WALK_MOUNT)
        return err_set(err, -EAGAIN, "it is changing, or is a mount point");
    if (walk->step == WALK_FILE && pin_fd < 0)
        return pin_fd;
    if (!first_path)
        return write_inode(out, path, S_ISDIR(walk->inode.mode) ? walk->dir_fd : pin_fd,
                           &walk->inode, err);
    auto_tar_entry struct tar_entry entry = {
        .path = path, .inode = walk->inode, .link = first_path, .is_hard_link = true};
    return write_entry(out, &entry, -1, err);
}

static int write_comment(struct sink *out, const char *comment, struct err *err)
{
    auto_buf struct buf pax = {0};
    add_text(&pax, "comment", comment);
    return write_pax(out, 'g', &pax, err);
}

static int write_end(struct sink *out, struct err *err)
{
    return sink_write(out, zeros, sizeof zeros, err) < 0 ? err_code(err) : sink_finish(out, err);
}

enum round { FIRST_ROUND, POSTPONED_FILES, DIRECTORIES_AGAIN };

static bool is_due(enum round round, const struct walk *walk, const char *path,
                   struct tar_links *links, const char **ret_first_path)
{
    *ret_first_path = NULL;
    if (round == DIRECTORIES_AGAIN)
        return walk->step == WALK_ENTER;
    if (walk->step == WALK_FILE && inode_table_has_seen(&links->repeated, &walk->inode))
        return tar_links_take(links, &walk->inode, path, ret_first_path);
    return round == FIRST_ROUND;
}

static int write_round(struct sink *out, int root_fd, enum round round, struct tar_links *links,
                       struct err *err)
{
    auto_walk struct walk walk = walk_start(root_fd);
    auto_buf struct buf path = {0};
    int step;
    while ((step = walk_next(&walk, err)) > 0) {
        if (copy_control_check(out->control, err) < 0)
            return err_code(err);
        if (step != WALK_LEAVE) {
            const char *first_path;
            buf_add_text(&path, walk.name);
            buf_add_text(&path, step == WALK_ENTER ? "/" : "");
            if (is_due(round, &walk, path.data, links, &first_path) &&
                write_visited(out, &walk, path.data, first_path, err) < 0)
                return err_wrap(err, "%s", walk_path(&walk).text);
        }
        if (step != WALK_ENTER)
            path.length -= strlen(walk.name) + (step == WALK_LEAVE);
    }
    return step == 0 && walk.disturbed ? err_set(err, -EAGAIN, "the files are changing") : step;
}

static int write_entries(struct sink *out, int root_fd, struct err *err)
{
    auto_tar_links struct tar_links links = {0};
    enum round round = FIRST_ROUND;
    int r = tar_links_find(&links, root_fd, out->control, err);
    while (r == 0 && (r = write_round(out, root_fd, round, &links, err)) == 0 &&
           tar_links_next_round(&links))
        round = POSTPONED_FILES;
    // A later round adds files to directories that tar has already finished, which changes their
    // mtime on extraction. Writing the directories once more restores it.
    return r < 0 || round == FIRST_ROUND
               ? r
               : write_round(out, root_fd, DIRECTORIES_AGAIN, &links, err);
}

int tar_write_tree(struct sink *out, const char *comment, int root_fd, struct err *err)
{
    if (write_comment(out, comment, err) < 0 ||
        (root_fd >= 0 && write_entries(out, root_fd, err) < 0))
        return err_code(err);
    return write_end(out, err);
}

int tar_write_file(struct sink *out, const char *name, int pin_fd, const struct inode *inode,
                   struct err *err)
{
    return write_inode(out, name, pin_fd, inode, err) < 0 ? err_code(err) : write_end(out, err);
}

int tar_write_image(struct sink *out, const char *comment, int image_fd, struct err *err)
{
    auto_tar_entry struct tar_entry entry = {.path = TAR_IMAGE_NAME};
    int r = inode_stat(image_fd, "", &entry.inode);
    if (r < 0)
        return err_set(err, r, "look at the image: %s", strerror(-r));
    if (write_comment(out, comment, err) < 0 || write_entry(out, &entry, image_fd, err) < 0)
        return err_code(err);
    return write_end(out, err);
}
