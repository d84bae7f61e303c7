#include "tree/copy/copy_cost.h"

#include "base/file.h"
#include "tree/copy/file_copy.h"
#include "tree/copy/ledger_file.h"
#include "tree/copy/pass.h"
#include "tree/inode_table.h"

struct costing {
    struct copy_control control; // its spent_bytes are the result
    struct walk walk;
    struct trail
        previous; // shorter than the walk's trail where the previous copy lacks the directory
    struct ledger previous_ledger;
    struct inode_table counted, shared; // files of the source, and of the previous copy
};

static void follow_in_previous(struct costing *costing, int previous_fd)
{
    const struct walk *walk = &costing->walk;
    struct trail *previous = &costing->previous;
    struct inode ignored;
    if (walk->step == WALK_ENTER && walk->trail.count == 1)
        trail_start(previous, previous_fd, &ignored);
    else if (walk->step == WALK_ENTER && previous->count == walk->trail.count - 1)
        trail_push(previous, walk->name, &ignored);
    else if (walk->step == WALK_LEAVE && previous->count > walk->trail.count)
        trail_pop(previous, NULL);
}

// 1 if the copy would link the walk's file to the previous copy's, else 0, or a negative errno.
static int is_shared(struct costing *costing, int fd, struct err *err)
{
    const struct walk *walk = &costing->walk;
    if (costing->previous.count != walk->trail.count)
        return 0;
    struct inode candidate;
    auto_close int pin_fd = inode_pin(trail_top(&costing->previous)->fd, walk->name, &candidate);
    if (pin_fd < 0 || inode_table_has_seen(&costing->shared, &candidate))
        return 0;
    int r = pass_may_share(fd, &walk->inode, pin_fd, &candidate, false, err);
    if (r <= 0)
        return r;
    inode_table_is_first(&costing->shared, &candidate);
    const struct tree_writers none = {0};
    if (ledger_is_current(&costing->previous_ledger, candidate.number, &walk->inode, &none))
        return 1;
    auto_close int previous_fd = inode_open_pinned(pin_fd);
    r = previous_fd < 0 ? 0 : tree_files_equal(fd, previous_fd, &costing->control, err);
    return r == -EIO ? 0 : r;
}

static int add_data(struct costing *costing, struct err *err)
{
    struct walk *walk = &costing->walk;
    auto_close int pin_fd = walk_pin(walk, err);
    if (pin_fd < 0)
        return pin_fd == -ENOENT ? 0 : pin_fd;
    if (!S_ISREG(walk->inode.mode) || !inode_table_is_first(&costing->counted, &walk->inode))
        return 0;
    auto_close int fd = pass_open_source(pin_fd, &costing->control, err);
    int r = fd < 0 ? fd : is_shared(costing, fd, err);
    return r == 0 ? tree_copy_file_cost(fd, &costing->control, err) : r;
}

static int add_tree(struct costing *costing, int previous_fd, bool reflinks, struct err *err)
{
    struct walk *walk = &costing->walk;
    int step;
    while ((step = walk_next(walk, err)) > 0) {
        if (copy_control_check(&costing->control, err) < 0 || pass_check_step(walk, err) < 0)
            return err_code(err);
        if (previous_fd >= 0)
            follow_in_previous(costing, previous_fd);
        if (step == WALK_FILE || (step == WALK_ENTER && walk->trail.count > 1))
            costing->control.spent_bytes += pass_entry_cost(&walk->inode);
        if (step == WALK_FILE && !reflinks && add_data(costing, err) < 0)
            return err_wrap(err, "measure %s", walk_path(walk).text);
    }
    return step;
}

int tree_copy_cost(int source_fd, int previous_fd, const struct ledger_file *ledger, bool reflinks,
                   const atomic_bool *cancel, int64_t *ret_bytes, struct err *err)
{
    struct costing costing = {.control = {.cancel = cancel, .budget_bytes = INT64_MAX},
                              .walk = walk_start(source_fd)};
    ledger_init(&costing.previous_ledger, previous_fd);
    if (previous_fd >= 0 && !reflinks)
        ledger_load(&costing.previous_ledger, ledger);
    int r = add_tree(&costing, previous_fd, reflinks, err);
    *ret_bytes = costing.control.spent_bytes;
    ledger_free(&costing.previous_ledger);
    walk_free(&costing.walk);
    trail_free(&costing.previous);
    inode_table_free(&costing.counted);
    inode_table_free(&costing.shared);
    return r;
}
