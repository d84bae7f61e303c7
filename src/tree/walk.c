#include "tree/walk.h"

#include <stdio.h>
#include <string.h>

#include "base/file.h"

enum { STEP_MISSED = WALK_MOUNT + 1, STEP_CHOSEN_NAME_IS_GONE };

struct walk walk_start(int root_fd)
{
    return (struct walk){.name = ".", .root_fd = root_fd, .parent_fd = -1, .dir_fd = -1};
}

static int fail(const struct walk *walk, int negative_errno, struct err *err)
{
    return err_set(err, negative_errno, "read %s: %s", walk_path(walk).text,
                   strerror(-negative_errno));
}

static void set_name(struct walk *walk, const char *name)
{
    *(char *)mempcpy(walk->name, name, strnlen(name, NAME_MAX)) = '\0';
}

static int leave(struct walk *walk)
{
    struct trail *trail = &walk->trail;
    set_name(walk, trail_name(trail, trail->count - 1));
    int r = trail_pop(trail, &walk->dir_fd);
    walk->parent_fd = trail->count ? trail_top(trail)->fd : -1;
    return r < 0 ? r : WALK_LEAVE;
}

static int enter(struct walk *walk, const struct walk_choice *choice)
{
    struct trail_level *top = trail_top(&walk->trail);
    top->choice = choice && !choice->is_whole ? choice : NULL;
    top->next_choice = top->choice ? choice->first_child : NULL;
    return WALK_ENTER;
}

void walk_choose_all(struct walk *walk)
{
    enter(walk, NULL);
}

static int visit(struct walk *walk, const struct walk_choice *choice)
{
    int r = inode_stat(walk->parent_fd, walk->name, &walk->inode);
    if (r == -ENOENT && choice)
        return STEP_CHOSEN_NAME_IS_GONE;
    if (r == 0 && walk->inode.mounted)
        return WALK_MOUNT;
    if (r == 0 && !S_ISDIR(walk->inode.mode))
        return WALK_FILE;
    if (r == 0)
        r = trail_push(&walk->trail, walk->name, &walk->inode);
    if (r == 0)
        return enter(walk, choice);
    if (r == -EXDEV)
        return WALK_MOUNT;
    return trail_name_changed(r) ? STEP_MISSED : r;
}

static int advance(struct walk *walk)
{
    if (!walk->trail.count) {
        if (walk->step == WALK_LEAVE)
            return WALK_DONE;
        int r = trail_start(&walk->trail, walk->root_fd, &walk->inode);
        return r < 0 ? r : enter(walk, walk->root_choice);
    }
    struct trail_level *top = trail_top(&walk->trail);
    const struct walk_choice *choice = top->fd < 0 ? NULL : top->next_choice;
    const char *name = choice ? choice->name : NULL;
    top->next_choice = choice ? choice->next : NULL;
    int r = top->fd < 0 ? -ENOENT : top->choice ? 0 : listing_next(&top->listing, top->fd, &name);
    if (r == -ENOENT)
        walk->disturbed = true;
    else if (r < 0)
        return r;
    if (!name)
        return leave(walk);
    set_name(walk, name);
    walk->parent_fd = top->fd;
    return visit(walk, choice);
}

int walk_next(struct walk *walk, struct err *err)
{
    if (walk->step == WALK_LEAVE)
        fd_close(&walk->dir_fd);
    walk->dir_fd = -1;
    int r;
    while ((r = advance(walk)) >= STEP_MISSED)
        walk->disturbed |= r == STEP_MISSED;
    walk->step = r < 0 ? WALK_DONE : r;
    if (r == WALK_ENTER)
        walk->dir_fd = trail_top(&walk->trail)->fd;
    return r < 0 ? fail(walk, r, err) : r;
}

int walk_pin(struct walk *walk, struct err *err)
{
    int fd = inode_pin(walk->parent_fd, walk->name, &walk->inode);
    if (fd >= 0 && S_ISDIR(walk->inode.mode)) {
        fd_close(&fd);
        fd = -ENOENT;
    }
    if (fd != -ENOENT)
        return fd < 0 ? fail(walk, fd, err) : fd;
    walk->disturbed = true;
    return -ENOENT;
}

void walk_free(struct walk *walk)
{
    if (walk->step != WALK_ENTER)
        fd_close(&walk->dir_fd);
    trail_free(&walk->trail);
}

// Writes backwards from `start`, and returns false once there is no more room before it.
static bool prepend(char **start, const char *limit, const char *name)
{
    for (size_t i = strlen(name); i-- > 0;) {
        unsigned char c = (unsigned char)name[i];
        char shown[5] = {(char)c};
        if (c < ' ' || c > '~' || c == '\\')
            snprintf(shown, sizeof shown, "\\x%02x", c);
        ptrdiff_t length = (ptrdiff_t)strlen(shown);
        if (*start - limit < length)
            return false;
        *start -= length;
        memcpy(*start, shown, (size_t)length);
    }
    return true;
}

struct walk_path walk_path(const struct walk *walk)
{
    struct walk_path path = {0};
    char *end = path.text + sizeof path.text - 1, *start = end;
    const char *limit = path.text + strlen("...");
    size_t parents = walk->trail.count - (walk->step == WALK_ENTER);
    bool whole = prepend(&start, limit, walk->name);
    while (whole && parents > 0)
        whole = prepend(&start, limit, "/") &&
                prepend(&start, limit, trail_name(&walk->trail, --parents));
    if (!whole)
        prepend(&start, path.text, "...");
    memmove(path.text, start, (size_t)(end - start) + 1);
    return path;
}
