#include "archive/tar_links.h"

#include <string.h>

#include "archive/tar_format.h"
#include "tree/walk.h"

enum { ROUND_BYTES = 8 * 1024 * 1024, BYTES_BESIDE_PATH = 96 };

int tar_links_find(struct tar_links *links, int root_fd, const struct copy_control *control,
                   struct err *err)
{
    auto_walk struct walk walk = walk_start(root_fd);
    auto_inode_table struct inode_table seen = {0};
    int step;
    while ((step = walk_next(&walk, err)) > 0) {
        if (copy_control_check(control, err) < 0)
            return err_code(err);
        if (walk.trail.count - 1 > TAR_DEEPEST && step == WALK_ENTER)
            return err_set(err, -EINVAL, "%s: an archive cannot nest more than %d directories",
                           walk_path(&walk).text, TAR_DEEPEST);
        if (step == WALK_FILE && !inode_table_is_first(&seen, &walk.inode))
            inode_table_is_first(&links->repeated, &walk.inode);
    }
    return step;
}

bool tar_links_take(struct tar_links *links, const struct inode *file, const char *path,
                    const char **ret_first_path)
{
    *ret_first_path = inode_table_get(&links->first_paths, inode_table_number_of(file));
    if (*ret_first_path)
        return true;
    if (inode_table_has_seen(&links->taken, file))
        return false;
    if (links->remembered_bytes > ROUND_BYTES) {
        links->any_postponed = true;
        return false;
    }
    size_t size = strlen(path) + 1;
    memcpy(inode_table_ensure(&links->first_paths, inode_table_number_of(file), size), path, size);
    links->remembered_bytes += size + BYTES_BESIDE_PATH;
    inode_table_is_first(&links->taken, file);
    return true;
}

bool tar_links_next_round(struct tar_links *links)
{
    bool is_needed = links->any_postponed;
    inode_table_free(&links->first_paths);
    links->remembered_bytes = 0;
    links->any_postponed = false;
    return is_needed;
}

void tar_links_free(struct tar_links *links)
{
    inode_table_free(&links->repeated);
    inode_table_free(&links->taken);
    inode_table_free(&links->first_paths);
}
