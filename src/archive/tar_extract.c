// Extracts an archive to the disk. Every path is opened one component at a time and follows no
// symbolic link, so no entry reaches outside the root, whatever links came before it.
#include <unistd.h>

#include "archive/tar_format.h"
#include "base/file.h"
#include "base/str.h"
#include "codec/quantity.h"
#include "tree/trail.h"

// The directories around the current entry. Entries come in any order, so each directory gets its
// metadata at once, and its times again whenever it is left.
struct place {
    struct trail trail;
    struct buf times; // two struct timespec for each level
    int64_t most_bytes, taken_bytes;
};

static void place_free(struct place *place)
{
    trail_free(&place->trail);
    buf_free(&place->times);
}

static int outside(struct err *err)
{
    return err_set(
        err, -EINVAL,
        "it points outside the volume, or through something that is not a directory; make "
        "the archive with `tar -C DIRECTORY .`");
}

static int too_large(int64_t most_bytes, struct err *err)
{
    return err_set(err, -ERANGE, "the archive's files take more than %s; pass a larger --size",
                   quantity_format(most_bytes).text);
}

static int take_room(struct place *place, int64_t bytes, struct err *err)
{
    if (bytes > place->most_bytes - place->taken_bytes)
        return too_large(place->most_bytes, err);
    place->taken_bytes += bytes;
    return 0;
}

static int fail(int negative_errno, struct err *err)
{
    errno = -negative_errno;
    return errno == ENOTDIR || errno == ELOOP ? outside(err) : err_sys(err, "open its directory");
}

// The path's names without "." and empty ones, NULL-terminated. NULL if it leaves the root.
static const char **split(struct arena *arena, const char *path)
{
    const char **names = arena_alloc(arena, (strlen(path) / 2 + 2) * sizeof *names), **next = names;
    char *rest = arena_strdup(arena, path);
    for (const char *name; (name = strsep(&rest, "/"));) {
        if (*path == '/' || str_eq(name, ".."))
            return NULL;
        if (*name && !str_eq(name, "."))
            *next++ = name;
    }
    return names;
}

static void note_times(struct place *place, const struct inode *directory)
{
    const struct timespec times[] = {directory->accessed, directory->modified};
    place->times.length = (place->trail.count - 1) * sizeof times;
    buf_add(&place->times, times, sizeof times);
}

static int leave(struct place *place, struct err *err)
{
    const struct timespec *times = (const void *)place->times.data;
    if (futimens(trail_top(&place->trail)->fd, times + 2 * (place->trail.count - 1)) < 0)
        return err_sys(err, "set a directory's times");
    int r = trail_pop(&place->trail, NULL);
    return r < 0 ? fail(r, err) : 0;
}

// Goes to the directory of the first `depth` names, and makes those that are missing.
static int go_to(struct place *place, const char *const *names, size_t depth,
                 struct copy_control *control, struct err *err)
{
    struct trail *trail = &place->trail;
    size_t shared = 0;
    while (shared < depth && shared + 1 < trail->count &&
           str_eq(names[shared], trail_name(trail, shared + 1)))
        shared++;
    while (trail->count > shared + 1)
        if (leave(place, err) < 0)
            return err_code(err);
    for (; shared < depth; shared++) {
        if (mkdirat(trail_top(trail)->fd, names[shared], 0755) == 0) {
            if (take_room(place, FOOTPRINT_BLOCK, err) < 0 ||
                copy_control_spend(control, FOOTPRINT_BLOCK, err) < 0)
                return err_code(err);
        } else if (errno != EEXIST) {
            return err_sys(err, "make a directory");
        }
        struct inode directory;
        int r = trail_push(trail, names[shared], &directory);
        if (r < 0)
            return fail(r, err);
        note_times(place, &directory);
    }
    return 0;
}

static int read_data(struct source *in, const struct tar_entry *entry, int fd, struct err *err)
{
    auto_free char *chunk = xmalloc(TAR_CHUNK);
    const struct tar_extent *extents = (const void *)entry->extents.data;
    for (size_t i = 0; i < entry->extents.length / sizeof *extents; i++) {
        if (lseek(fd, extents[i].offset, SEEK_SET) < 0)
            return err_sys(err, "seek");
        for (int64_t left = extents[i].length, size; left > 0; left -= size) {
            size = left < TAR_CHUNK ? left : TAR_CHUNK;
            if (copy_control_spend(in->control, (size + FOOTPRINT_BLOCK - 1) & -FOOTPRINT_BLOCK,
                                   err) < 0 ||
                source_read_exactly(in, chunk, (size_t)size, err) < 0)
                return err_code(err);
            int r = file_write_all(fd, chunk, (size_t)size);
            if (r < 0)
                return err_set(err, r, "write: %s", strerror(-r));
            in->control->done_bytes += size;
        }
    }
    return tar_read_padding(in, entry->stored_bytes, err);
}

static int make_hard_link(const struct place *place, struct tar_entry *entry, const char *name,
                          struct err *err)
{
    const char **names = split(&entry->arena, entry->link);
    if (!names || !*names)
        return outside(err);
    auto_close int dir_fd = inode_open_dir(place->trail.levels[0].fd, ".");
    for (; dir_fd >= 0 && names[1]; names++) {
        auto_close int parent_fd = dir_fd;
        dir_fd = inode_open_dir(parent_fd, *names);
    }
    if (dir_fd < 0)
        return fail(dir_fd, err);
    int parent_fd = trail_top(&place->trail)->fd;
    struct inode first, present;
    // A name that was given to tar twice comes as a link to itself.
    if (inode_stat(dir_fd, *names, &first) == 0 && inode_stat(parent_fd, name, &present) == 0) {
        if (first.number == present.number)
            return 0;
        unlinkat(parent_fd, name, 0);
    }
    return linkat(dir_fd, *names, parent_fd, name, 0) < 0 ? err_sys(err, "make the link") : 0;
}

static int make_file(struct source *in, int parent_fd, const char *name,
                     const struct tar_entry *entry, struct err *err)
{
    const struct inode *inode = &entry->inode;
    // If two entries have the same name, the later one replaces the earlier.
    unlinkat(parent_fd, name, 0);
    if (S_ISLNK(inode->mode)
            ? symlinkat(entry->link, parent_fd, name) < 0
            : !S_ISREG(inode->mode) && mknodat(parent_fd, name, (inode->mode & S_IFMT) | 0600,
                                               inode->special_device) < 0)
        return err_sys(err, "make it");
    // A regular file is made and opened in one call, so that no device can take its place.
    int access = S_ISREG(inode->mode) ? O_WRONLY | O_CREAT | O_EXCL : O_PATH;
    auto_close int fd = openat(parent_fd, name, access | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (fd < 0 || (S_ISREG(inode->mode) && ftruncate(fd, inode->size) < 0))
        return err_sys(err, "make it");
    if (S_ISREG(inode->mode) && read_data(in, entry, fd, err) < 0)
        return err_code(err);
    return metadata_apply(inode, &entry->attributes, fd, true, err);
}

static int extract(struct source *in, struct place *place, struct tar_entry *entry, struct err *err)
{
    enum { INODE_BYTES = 256 };
    const char **names = split(&entry->arena, entry->path);
    bool is_directory = S_ISDIR(entry->inode.mode);
    if (!names || (!is_directory && !*names))
        return outside(err);
    size_t depth = strv_length(names) - !is_directory;
    bool is_root = is_directory && depth == 0;
    if (depth > TAR_DEEPEST)
        return err_set(err, -EINVAL, "an archive cannot nest more than %d directories",
                       TAR_DEEPEST);
    if ((!is_root && take_room(place, tar_entry_footprint(entry), err) < 0) ||
        copy_control_spend(in->control, INODE_BYTES, err) < 0 ||
        go_to(place, names, depth, in->control, err) < 0)
        return err_code(err);
    int fd = trail_top(&place->trail)->fd;
    if (entry->is_hard_link)
        return make_hard_link(place, entry, names[depth], err);
    if (!is_directory)
        return make_file(in, fd, names[depth], entry, err);
    note_times(place, &entry->inode);
    return metadata_apply(&entry->inode, &entry->attributes, fd, true, err);
}

int tar_extract_tree(struct source *in, int root_fd, int64_t most_bytes, struct err *err)
{
    __attribute__((cleanup(place_free))) struct place place = {.most_bytes = most_bytes};
    auto_tar_entry struct tar_entry entry = {0};
    struct inode root;
    int r = trail_start(&place.trail, root_fd, &root);
    if (r < 0)
        return fail(r, err);
    note_times(&place, &root);
    while ((r = tar_read_entry(in, &entry, err)) > 0)
        if (extract(in, &place, &entry, err) < 0)
            return err->code == -ERANGE ? -ERANGE : err_wrap(err, "%.160s", entry.path);
    while (r == 0 && place.trail.count)
        r = leave(&place, err);
    return r < 0 ? r : source_expect_end(in, err);
}

int tar_extract_image(struct source *in, int image_fd, int64_t most_bytes, struct err *err)
{
    auto_tar_entry struct tar_entry entry = {0};
    int r, files = 0;
    while ((r = tar_read_entry(in, &entry, err)) > 0) {
        if (S_ISDIR(entry.inode.mode))
            continue;
        if (files++ || !S_ISREG(entry.inode.mode))
            break;
        if (entry.inode.size > most_bytes)
            return too_large(most_bytes, err);
        if (read_data(in, &entry, image_fd, err) < 0)
            return err_code(err);
    }
    if (r > 0 || (r == 0 && !files))
        return err_set(err, -EINVAL,
                       "the archive of a raw block volume must hold one file, which is the disk");
    return r < 0 ? r : source_expect_end(in, err);
}
