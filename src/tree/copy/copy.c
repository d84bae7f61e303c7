#include "tree/copy/copy.h"

#include <linux/magic.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "tree/copy/ledger_file.h"
#include "tree/copy/pass.h"

// The measured rate of a copy starts from ASSUMED_EFFORT in ASSUMED_MS, which is a slow disk.
enum { ASSUMED_EFFORT = 4 * 1024 * 1024, ASSUMED_MS = 100 };
// Comparing less than this again costs no more than a ledger's file does.
enum { LEAST_EFFORT_FOR_A_LEDGER = ASSUMED_EFFORT + 2 * 1024 * 1024 };
// Each fsync may flush the disk's write cache, so for more files than this a single syncfs is
// quicker.
enum { MOST_SINGLE_FLUSHES = 16 };

struct tree_copy *tree_copy_new(const struct tree_copy_options *options)
{
    struct tree_copy *copy = xzalloc(sizeof *copy);
    copy->options = *options;
    copy->past_effort = ASSUMED_EFFORT;
    copy->past_ms = ASSUMED_MS;
    ledger_init(&copy->ledger, options->scratch_fd);
    ledger_init(&copy->previous_ledger, options->scratch_fd);
    return copy;
}

static int run_pass(struct tree_copy *copy, const struct tree_writers *writers,
                    const struct walk_choice *choice, struct tree_pass *ret, struct err *err)
{
    const struct copy_control *control = copy->options.control;
    const struct tree_writers listed = pass_writers_or_none(writers);
    int64_t started_ms = clock_steady_ms(), earlier_bytes = control->done_bytes;
    int64_t earlier_courteous_ns = control->courtesy.courteous_ns;
    struct tree_pass pass;
    int r = pass_run(copy, &listed, choice, &pass, err);
    pass.bytes = control->done_bytes - earlier_bytes;
    copy->last_pass_finished = r == 0;
    copy->made_entries += pass.entries;
    copy->hurried |= control->hurry;
    copy->ignored_writers |= !writers;
    copy->watch_is_spent = true;
    copy->past_effort += pass.bytes + pass.entries * ENTRY_EFFORT;
    // A pass under a pause makes no way for others, and is at least twice as quick as one that
    // does.
    int64_t courteous_ms = (control->courtesy.courteous_ns - earlier_courteous_ns) / NS_PER_MS;
    copy->past_ms += clock_steady_ms() - started_ms - courteous_ms / 2;
    if (ret)
        *ret = pass;
    return r;
}

int tree_copy_pass(struct tree_copy *copy, const struct tree_writers *writers,
                   struct tree_pass *ret, struct err *err)
{
    if (!copy->options.control->hurry)
        pass_end_watch(copy);
    return run_pass(copy, writers, NULL, ret, err);
}

void tree_copy_note_writer(struct tree_copy *copy, ino_t inode)
{
    if (copy->watch)
        change_watch_note_inode(copy->watch, inode);
}

int tree_copy_catch_up(struct tree_copy *copy, const struct tree_writers *writers,
                       struct tree_pass *ret, struct err *err)
{
    const struct walk_choice *choice =
        copy->watch && !copy->watch_is_spent ? change_watch_collect(copy->watch) : NULL;
    int r = choice ? run_pass(copy, writers, choice, ret, err) : PASS_MUST_SEE_ALL;
    return r == PASS_MUST_SEE_ALL ? tree_copy_pass(copy, writers, ret, err) : r;
}

void tree_copy_trust_ledger(struct tree_copy *copy, const struct ledger_file *file)
{
    copy->has_previous_ledger = ledger_load(&copy->previous_ledger, file);
}

// These two change the ctime at the first store to a clean mapped page. tmpfs, for one, does not.
static bool stamps_every_change(int source_fd)
{
    struct statfs filesystem;
    return fstatfs(source_fd, &filesystem) == 0 &&
           (filesystem.f_type == EXT4_SUPER_MAGIC || filesystem.f_type == XFS_SUPER_MAGIC);
}

void tree_copy_save_ledger(struct tree_copy *copy, const struct ledger_file *file)
{
    bool is_worthwhile =
        copy->past_effort >= LEAST_EFFORT_FOR_A_LEDGER || copy->has_previous_ledger;
    if (is_worthwhile && copy->last_pass_finished && !copy->ignored_writers &&
        stamps_every_change(copy->options.source_fd) && !pass_has_reflinks(copy))
        ledger_save(&copy->ledger, file);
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
    pass_end_watch(copy);
    bool singly = copy->made_entries < MOST_SINGLE_FLUSHES && !copy->hurried;
    int r = singly ? flush_singly(copy->options.target_fd, err) : 0;
    if (r != 0)
        return r < 0 ? r : 0;
    return syncfs(copy->options.target_fd) < 0 ? err_sys(err, "flush the copy") : 0;
}

void tree_copy_free(struct tree_copy *copy)
{
    if (!copy)
        return;
    pass_end_watch(copy);
    ledger_free(&copy->ledger);
    ledger_free(&copy->previous_ledger);
    free(copy);
}
