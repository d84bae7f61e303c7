#include "tree/usage.h"

#include "tree/copy_control.h"
#include "tree/inode_table.h"
#include "tree/walk.h"

int tree_measure(int dir_fd, const atomic_bool *cancel, struct tree_usage *ret, struct err *err)
{
    const struct copy_control control = {.cancel = cancel};
    auto_walk struct walk walk = walk_start(dir_fd);
    auto_inode_table struct inode_table linked = {0};
    *ret = (struct tree_usage){0};
    int step;
    while ((step = walk_next(&walk, err)) > 0) {
        if (copy_control_check(&control, err) < 0)
            return err_code(err);
        if (step == WALK_ENTER ||
            (step == WALK_FILE && inode_table_is_first(&linked, &walk.inode))) {
            ret->bytes += walk.inode.allocated_bytes;
            ret->inodes++;
        }
    }
    return step;
}

bool tree_is_within(int root_fd, int64_t most_bytes, int64_t most_entries)
{
    auto_walk struct walk walk = walk_start(root_fd);
    struct err ignored;
    int step;
    while ((step = walk_next(&walk, &ignored)) > 0) {
        if (step == WALK_LEAVE)
            continue;
        most_bytes -= walk.inode.allocated_bytes;
        if (most_bytes < 0 || --most_entries < 0)
            return false;
    }
    return step == WALK_DONE;
}
