// A directory with more names than fit into memory is read several times, each time for the
// smallest names that are left.
#include "tree/sorted_walk.h"

#include <fnmatch.h>
#include <stdio.h>
#include <sys/param.h>

#include "base/file.h"
#include "base/str.h"

enum { BATCH_BYTES = 384 * 1024, LONGEST_PATH_SHOWN = 160 };

struct level {
    struct span names; // those that are left, each after its length
    int64_t start, read_ahead_to;
    size_t path_length;
};

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

// `batch` holds names that each end in a NUL. If `ret_limit` is set, only the smaller half stays,
// and that gets the first name that does not.
static void sort_batch(struct buf *batch, char *ret_limit)
{
    auto_buf struct buf vector = {0};
    auto_buf struct buf old = *batch;
    *batch = (struct buf){0};
    for (const char *name = old.data; name < old.data + old.length; name += strlen(name) + 1)
        buf_add(&vector, &name, sizeof name);
    const char **names = (const char **)vector.data;
    size_t count = vector.length / sizeof *names;
    if (count == 0)
        return;
    qsort(names, count, sizeof *names, compare_names);
    if (ret_limit)
        snprintf(ret_limit, NAME_MAX + 1, "%s", names[count /= 2]);
    for (size_t i = 0; i < count; i++)
        buf_add(batch, names[i], strlen(names[i]) + 1);
}

static int list_in_order(int dir_fd, struct spool *out)
{
    char last[NAME_MAX + 1] = "", limit[NAME_MAX + 1];
    do {
        auto_listing struct listing listing = {0};
        auto_buf struct buf batch = {0};
        const char *name;
        int r;
        *limit = '\0';
        while ((r = listing_next(&listing, dir_fd, &name)) > 0) {
            if (strcmp(name, last) > 0 && (!*limit || strcmp(name, limit) < 0))
                buf_add(&batch, name, strlen(name) + 1);
            if (batch.length > BATCH_BYTES)
                sort_batch(&batch, limit);
        }
        if (r < 0 && r != -ENOENT)
            return r;
        sort_batch(&batch, NULL);
        // A directory that is changing may show a name twice.
        for (name = batch.data; name < batch.data + batch.length; name += strlen(name) + 1) {
            size_t length = strlen(name);
            if (str_eq(name, last))
                continue;
            memcpy(last, name, length + 1);
            spool_add(out, &(uint8_t){(uint8_t)length}, 1);
            spool_add(out, name, length);
        }
    } while (*limit);
    return 0;
}

static int enter(struct sorted_walk *walk)
{
    struct level level = {.start = spool_size(&walk->names), .path_length = walk->path.length};
    int r = list_in_order(trail_top(&walk->trail)->fd, &walk->names);
    level.names = spool_from(&walk->names, level.start);
    buf_add(&walk->levels, &level, sizeof level);
    return r < 0 ? r : WALK_ENTER;
}

static bool is_excluded(const struct sorted_walk *walk)
{
    for (const char *const *pattern = walk->excluded; pattern && *pattern; pattern++)
        if (fnmatch(*pattern, **pattern == '/' ? walk->path.data : walk->name, FNM_PATHNAME) == 0)
            return true;
    return false;
}

// -ENOENT if the name is to be passed over.
static int visit(struct sorted_walk *walk)
{
    int parent_fd = trail_top(&walk->trail)->fd;
    int r = parent_fd < 0 || is_excluded(walk) ? -ENOENT
                                               : inode_stat(parent_fd, walk->name, &walk->inode);
    if (r == 0 && walk->inode.mounted)
        return -EXDEV;
    if (r == 0 && !S_ISDIR(walk->inode.mode))
        return WALK_FILE;
    if (r == 0)
        r = trail_push(&walk->trail, walk->name, &walk->inode);
    return r == 0 ? enter(walk) : trail_name_changed(r) ? -ENOENT : r;
}

static int advance(struct sorted_walk *walk)
{
    if (!walk->has_started) {
        walk->has_started = true;
        walk->name = buf_reserve(&walk->path, 0);
        int r = trail_start(&walk->trail, walk->root_fd, &walk->inode);
        return r < 0 ? r : enter(walk);
    }
    if (!walk->trail.count)
        return WALK_DONE;
    struct level *level = (struct level *)walk->levels.data + (walk->trail.count - 1);
    walk->path.length = level->path_length;
    buf_commit(&walk->path, 0);
    uint8_t length;
    if (!span_take_record(&level->names, &length, 1)) {
        spool_truncate(&walk->names, level->start);
        walk->levels.length -= sizeof *level;
        int r = trail_pop(&walk->trail, NULL);
        return r < 0 ? r : WALK_LEAVE;
    }
    buf_add_char(&walk->path, '/');
    span_take_record(&level->names, buf_reserve(&walk->path, length), length);
    buf_commit(&walk->path, length);
    walk->name = walk->path.data + level->path_length + 1;
    return visit(walk);
}

int sorted_walk_next(struct sorted_walk *walk, struct err *err)
{
    int r;
    do
        r = advance(walk);
    while (r == -ENOENT && walk->trail.count);
    if (r >= 0)
        return r;
    err_format(err, r, "%s", r == -EXDEV ? "it is a mount point; exclude it" : strerror(-r));
    return sorted_walk_blame(walk, err);
}

void sorted_walk_read_ahead(struct sorted_walk *walk)
{
    enum { FILES = 64, FIRST_BYTES = 64 * 1024 };
    struct level *level = (struct level *)walk->levels.data + (walk->trail.count - 1);
    struct span names = level->names;
    int dir_fd = trail_top(&walk->trail)->fd;
    uint8_t length;
    if (names.offset < level->read_ahead_to)
        return;
    for (int count = 0; count < FILES && span_take_record(&names, &length, 1); count++) {
        char name[NAME_MAX + 1] = "";
        struct inode inode;
        span_take_record(&names, name, length);
        auto_close int fd = inode_stat(dir_fd, name, &inode) == 0 && S_ISREG(inode.mode)
                                ? openat(dir_fd, name, O_RDONLY | O_NOATIME | O_CLOEXEC)
                                : -1;
        if (fd >= 0)
            posix_fadvise(fd, 0, FIRST_BYTES, POSIX_FADV_WILLNEED);
    }
    level->read_ahead_to = names.offset;
}

int sorted_walk_blame(const struct sorted_walk *walk, struct err *err)
{
    size_t hidden = walk->path.length - MIN(walk->path.length, LONGEST_PATH_SHOWN);
    return err_wrap(err, "%s%s", hidden ? "..." : ".", buf_text(&walk->path) + hidden);
}

void sorted_walk_free(struct sorted_walk *walk)
{
    trail_free(&walk->trail);
    spool_free(&walk->names);
    buf_free(&walk->path);
    buf_free(&walk->levels);
}
