#include "tree/copy/copy.h"

#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "tree/copy/pass.h"

// For estimating how long a pass takes. Effort is the bytes to copy, plus ENTRY_EFFORT for each
// entry. The measured rate starts from ASSUMED_EFFORT in ASSUMED_MS, which is a slow disk.
enum { ENTRY_EFFORT = 64 * 1024, ASSUMED_EFFORT = 4 * 1024 * 1024, ASSUMED_MS = 100 };
// Each fsync may flush the disk's write cache, so for more files than this a single syncfs is
// quicker.
enum { MOST_SINGLE_FLUSHES = 16 };

struct tree_copy *tree_copy_new(const struct tree_copy_options *options)
{
    struct tree_copy *copy = xzalloc(sizeof *copy);
    copy->options = *options;
    copy->past_effort = ASSUMED_EFFORT;
    copy->past_ms = ASSUMED_MS;
    return copy;
}

static struct tree_writers writers_or_none(const struct tree_writers *writers)
{
    return writers ? *writers : (struct tree_writers){.listed_ns = clock_wall_ns()};
}

int tree_copy_pass(struct tree_copy *copy, const struct tree_writers *writers,
                   struct tree_pass *ret, struct err *err)
{
    const struct copy_control *control = copy->options.control;
    const struct tree_writers listed = writers_or_none(writers);
    int64_t started_ms = clock_steady_ms(), earlier_bytes = control->done_bytes;
    struct tree_pass pass;
    int r = pass_run(copy, &listed, &pass, err);
    pass.bytes = control->done_bytes - earlier_bytes;
    copy->last_pass_finished = r == 0;
    copy->made_entries += pass.entries;
    copy->hurried |= control->hurry;
    copy->past_effort += pass.bytes + pass.entries * ENTRY_EFFORT;
    copy->past_ms += clock_steady_ms() - started_ms;
    if (ret)
        *ret = pass;
    return r;
}

// Looks up the walk's current name in the target, and follows it in and out of directories.
// `target` is shorter than the walk's trail below a directory that the copy lacks. Returns 0 for no
// such inode.
static ino_t follow(const struct tree_copy *copy, const struct walk *walk, struct trail *target)
{
    struct inode found = {0};
    size_t depth = walk->trail.count;
    if (walk->step == WALK_ENTER && depth == 1)
        trail_start(target, copy->options.target_fd, &found);
    else if (walk->step == WALK_ENTER && target->count == depth - 1)
        trail_push(target, walk->name, &found);
    else if (walk->step == WALK_FILE && target->count == depth)
        inode_stat(trail_top(target)->fd, walk->name, &found);
    else if (walk->step == WALK_LEAVE && target->count > depth)
        trail_pop(target, NULL);
    return found.number;
}

static int changes(struct tree_copy *copy, const struct tree_writers *writers, bool preview,
                   struct tree_changes *ret, struct err *err)
{
    const struct tree_writers listed = writers_or_none(writers);
    int64_t started_ms = clock_steady_ms();
    auto_walk struct walk walk = walk_start(copy->options.source_fd);
    auto_trail struct trail target = {0};
    auto_inode_table struct inode_table counted = {0};
    *ret = (struct tree_changes){0};
    int step;
    while ((step = walk_next(&walk, err)) > 0) {
        if (copy_control_check(copy->options.control, err) < 0 || pass_check_step(&walk, err) < 0)
            return err_code(err);
        const struct inode *source = &walk.inode;
        ino_t number = preview ? 0 : follow(copy, &walk, &target);
        if (step == WALK_LEAVE)
            continue;
        ret->most_bytes += pass_entry_cost(source) + source->allocated_bytes;
        if (preview ? ledger_is_settled(source, &listed)
                    : ledger_is_current(&copy->ledger, number, source, &listed))
            continue;
        ret->entries++;
        int64_t settles_in_ms = ledger_settles_in_ms(source);
        if (settles_in_ms > ret->settles_in_ms)
            ret->settles_in_ms = settles_in_ms;
        if (S_ISREG(source->mode) && inode_table_is_first(&counted, source))
            ret->bytes +=
                source->size < source->allocated_bytes ? source->size : source->allocated_bytes;
    }
    if (step < 0)
        return step;
    ret->quiet = copy->last_pass_finished && ret->entries == 0 && !walk.disturbed;
    int64_t effort_per_ms = copy->past_effort / copy->past_ms + 1;
    ret->effort = ret->bytes + ret->entries * ENTRY_EFFORT;
    ret->walk_ms = clock_steady_ms() - started_ms;
    ret->estimated_ms = ret->walk_ms + ret->effort / effort_per_ms;
    return 0;
}

// Why `quiet` proves the copy exact: each inode was unchanged from when it was copied until this
// walk visited it. All those intervals include the moment between the last pass and this walk, so
// the copy equals the source at that moment.
int tree_copy_find_changes(struct tree_copy *copy, const struct tree_writers *writers,
                           struct tree_changes *ret, struct err *err)
{
    return changes(copy, writers, false, ret, err);
}

int tree_copy_preview(struct tree_copy *copy, const struct tree_writers *writers,
                      struct tree_changes *ret, struct err *err)
{
    return changes(copy, writers, true, ret, err);
}

// Returns 1 if done, and 0 on meeting a link or a special file, which cannot be opened to flush it.
static int flush_singly(int root_fd, struct err *err)
{
    auto_walk struct walk walk = walk_start(root_fd);
    int step;
    while ((step = walk_next(&walk, err)) > 0) {
        if (step == WALK_ENTER)
            continue;
        if (step != WALK_LEAVE && !S_ISREG(walk.inode.mode))
            return 0;
        auto_close int file_fd =
            step == WALK_FILE ? openat(walk.parent_fd, walk.name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC)
                              : -1;
        int fd = step == WALK_FILE ? file_fd : walk.dir_fd;
        if (fd < 0)
            return 0;
        if (fsync(fd) < 0)
            return err_sys(err, "flush the copy of %s", walk_path(&walk).text);
    }
    return step < 0 ? step : 1;
}

// A small copy gets an fsync for each file, because syncfs also waits for all that other programs
// have written. A pass with `hurry` set did not wait for its writes, and only syncfs is sure to
// report that one of them failed.
int tree_copy_flush(struct tree_copy *copy, struct err *err)
{
    bool singly = copy->made_entries < MOST_SINGLE_FLUSHES && !copy->hurried;
    int r = singly ? flush_singly(copy->options.target_fd, err) : 0;
    if (r != 0)
        return r < 0 ? r : 0;
    return syncfs(copy->options.target_fd) < 0 ? err_sys(err, "flush the copy") : 0;
}

void tree_copy_free(struct tree_copy *copy)
{
    if (copy)
        inode_table_free(&copy->ledger);
    free(copy);
}
