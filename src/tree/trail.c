#include "tree/trail.h"

#include <string.h>

#include "base/file.h"

enum { OPEN_LEVELS = 8 };

bool trail_name_changed(int negative_errno)
{
    return negative_errno == -ENOENT || negative_errno == -ENOTDIR || negative_errno == -ELOOP;
}

static void close_level(struct trail_level *level)
{
    fd_close(&level->fd);
    listing_release(&level->listing);
}

static int add_level(struct trail *trail, int parent_fd, const char *name, struct inode *ret)
{
    auto_close int fd = inode_open_dir(parent_fd, name);
    int r = fd < 0 ? fd : inode_stat(fd, "", ret);
    if (r < 0)
        return r;
    if (trail->count == trail->capacity) {
        trail->capacity = trail->capacity * 2 + OPEN_LEVELS;
        trail->levels = xrealloc(trail->levels, trail->capacity * sizeof *trail->levels);
    }
    trail->levels[trail->count++] = (struct trail_level){.fd = fd_take(&fd),
                                                         .device = ret->device,
                                                         .number = ret->number,
                                                         .name_offset = trail->names.length};
    buf_add(&trail->names, name, strlen(name) + 1);
    if (trail->count > OPEN_LEVELS + 1)
        close_level(trail_top(trail) - OPEN_LEVELS);
    return 0;
}

int trail_start(struct trail *trail, int root_fd, struct inode *ret)
{
    return add_level(trail, root_fd, ".", ret);
}

int trail_push(struct trail *trail, const char *name, struct inode *ret)
{
    int parent_fd = trail_top(trail)->fd;
    return parent_fd < 0 ? -ENOENT : add_level(trail, parent_fd, name, ret);
}

// Opens `name` only if it is still the level's directory.
static int reopen(int dir_fd, const char *name, const struct trail_level *level)
{
    struct inode found;
    auto_close int fd = inode_open_dir(dir_fd, name);
    int r = fd < 0 ? fd : inode_stat(fd, "", &found);
    if (r < 0)
        return r;
    return found.device == level->device && found.number == level->number ? fd_take(&fd) : -ENOENT;
}

static int reopen_from_root(const struct trail *trail, size_t wanted)
{
    int fd = reopen(trail->levels[0].fd, ".", &trail->levels[0]);
    for (size_t level = 1; level <= wanted && fd >= 0; level++) {
        auto_close int parent_fd = fd;
        fd = reopen(parent_fd, trail_name(trail, level), &trail->levels[level]);
    }
    return fd;
}

int trail_pop(struct trail *trail, int *ret_left_fd)
{
    struct trail_level *left = &trail->levels[--trail->count];
    int r = 0;
    if (trail->count && trail_top(trail)->fd < 0) {
        // Opening ".." takes one call at any depth, but gives another directory if the child has
        // been moved. Then the parent is reopened by name from the root.
        r = left->fd < 0 ? -ENOENT : reopen(left->fd, "..", trail_top(trail));
        if (r < 0)
            r = reopen_from_root(trail, trail->count - 1);
        trail_top(trail)->fd = r;
    }
    if (ret_left_fd)
        *ret_left_fd = fd_take(&left->fd);
    close_level(left);
    trail->names.length = left->name_offset;
    return r >= 0 || trail_name_changed(r) ? 0 : r;
}

void trail_free(struct trail *trail)
{
    for (size_t i = 0; i < trail->count; i++)
        close_level(&trail->levels[i]);
    free(trail->levels);
    buf_free(&trail->names);
    *trail = (struct trail){0};
}
