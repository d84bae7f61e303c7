#include "tree/copy/compare.h"

#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "tree/copy/file_copy.h"
#include "tree/inode_table.h"
#include "tree/metadata.h"
#include "tree/walk.h"

struct comparison {
    struct copy_control *control;
    struct trail copy;
    struct inode_table copy_numbers; // of the source's files with several names
    int64_t names;
};

// These return 1 for equal, 0 for different, or a negative errno.
static int contents_equal(int source_fd, int copy_fd, mode_t mode, struct copy_control *control,
                          struct err *err)
{
    if (S_ISLNK(mode)) {
        char a[PATH_MAX], b[PATH_MAX];
        ssize_t length = readlinkat(source_fd, "", a, sizeof a);
        return length > 0 && length == readlinkat(copy_fd, "", b, sizeof b) &&
               memcmp(a, b, (size_t)length) == 0;
    }
    if (!S_ISREG(mode))
        return 1;
    auto_close int a = inode_open_pinned(source_fd);
    auto_close int b = inode_open_pinned(copy_fd);
    return a < 0 || b < 0 ? err_sys(err, "open") : tree_files_equal(a, b, control, err);
}

static int files_equal(struct comparison *comparison, struct walk *walk, struct err *err)
{
    const struct inode *source = &walk->inode;
    struct inode copy;
    auto_close int source_fd = walk_pin(walk, err);
    auto_close int copy_fd = inode_pin(trail_top(&comparison->copy)->fd, walk->name, &copy);
    if (source_fd < 0 || copy_fd < 0 || source->special_device != copy.special_device ||
        copy.links > source->links)
        return 0;
    if (source->links > 1) {
        ino_t *number =
            inode_table_ensure(&comparison->copy_numbers, source->number, sizeof *number);
        if (*number)
            return *number == copy.number;
        *number = copy.number;
    }
    int r = metadata_equal(source_fd, source, copy_fd, &copy, true, err);
    return r <= 0 ? r : contents_equal(source_fd, copy_fd, copy.mode, comparison->control, err);
}

static int directories_equal(struct comparison *comparison, const struct walk *walk, int root_fd,
                             struct err *err)
{
    struct trail *trail = &comparison->copy;
    struct inode copy;
    if ((trail->count ? trail_push(trail, walk->name, &copy) : trail_start(trail, root_fd, &copy)) <
        0)
        return 0;
    copy.size = walk->inode.size;
    return metadata_equal(walk->dir_fd, &walk->inode, trail_top(trail)->fd, &copy, true, err);
}

static int compare_names_of_source(struct comparison *comparison, int source_fd, int copy_fd,
                                   struct err *err)
{
    auto_walk struct walk walk = walk_start(source_fd);
    int step;
    while ((step = walk_next(&walk, err)) > 0) {
        if (copy_control_check(comparison->control, err) < 0)
            return err_code(err);
        comparison->names += step != WALK_LEAVE;
        int equal = step == WALK_ENTER ? directories_equal(comparison, &walk, copy_fd, err)
                    : step == WALK_FILE
                        ? files_equal(comparison, &walk, err)
                        : step == WALK_LEAVE && trail_pop(&comparison->copy, NULL) == 0;
        if (equal == 0 || walk.disturbed)
            equal = err_set(err, -EAGAIN, "the copy differs; stop whatever writes there");
        if (equal < 0)
            return err_wrap(err, "%s", walk_path(&walk).text);
    }
    return step;
}

int tree_compare(int source_fd, int copy_fd, struct copy_control *control, struct err *err)
{
    struct comparison comparison = {.control = control};
    int r = compare_names_of_source(&comparison, source_fd, copy_fd, err);
    trail_free(&comparison.copy);
    inode_table_free(&comparison.copy_numbers);

    auto_walk struct walk walk = walk_start(copy_fd);
    while (r >= 0 && (r = walk_next(&walk, err)) > 0)
        comparison.names -= r != WALK_LEAVE;
    if (r == 0 && comparison.names != 0)
        return err_set(err, -EAGAIN, "files have gone since the copy; stop whatever writes there");
    return r;
}
