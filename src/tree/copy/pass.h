// One pass of a copy, private to tree/. The source is walked; the target and the previous copy
// follow in step. pass.c handles the directories, and pass_file.c everything else.
#pragma once

#include "tree/copy/change_watch.h"
#include "tree/copy/copy_workers.h"
#include "tree/copy/path_log.h"

// For estimating how long a pass takes. Effort is the bytes to copy, plus this for each entry.
enum { ENTRY_EFFORT = 64 * 1024 };

struct tree_copy {
    struct tree_copy_options options;
    enum { REFLINKS_UNTRIED, REFLINKS_ABSENT, REFLINKS_WORK } reflinks;
    struct ledger ledger, previous_ledger;
    struct change_watch *watch; // since the last survey, or NULL
    bool has_previous_ledger, watch_is_spent, last_pass_finished, hurried, ignored_writers;
    int64_t made_entries;
    int64_t past_effort, past_ms; // of all passes, for estimates
};

// A directory of the target that the pass is in.
struct place {
    struct place *parent; // NULL for the root
    struct inode source;
    ino_t target;
    struct ledger_entry entry;
    bool was_empty;
};

// Where a pass put a file that has several names.
struct first_name {
    int64_t born_ns;
    uint32_t path_id;
};

struct pass {
    struct tree_copy *copy;
    struct tree_writers writers; // with no function if there can be none
    struct tree_pass result;
    struct walk walk;
    struct trail target;
    struct trail previous; // shorter than `target` where the previous copy lacks the directory
    struct place *here;
    struct notes first_names; // by the source's number
    struct path_log paths;
    struct copy_workers *workers;
};

// With a `choice` it visits only those names. It then returns PASS_MUST_SEE_ALL on meeting a file
// that has other names too, since it would part them.
enum { PASS_MUST_SEE_ALL = 1 };
int pass_run(struct tree_copy *copy, const struct tree_writers *writers,
             const struct walk_choice *choice, struct tree_pass *ret, struct err *err);
struct tree_writers pass_writers_or_none(const struct tree_writers *writers);
void pass_end_watch(struct tree_copy *copy);
// Fails with -EXDEV at a mount point or a nested btrfs subvolume, which a copy cannot reproduce.
int pass_check_step(const struct walk *walk, struct err *err);
// What a name and its inode take from the budget.
int64_t pass_entry_cost(const struct inode *source);
// Opens a pinned regular file. If a process holds a lease on it (F_SETLEASE), this waits; the
// kernel breaks the lease if the holder does not release it.
int pass_open_source(int pin_fd, const struct copy_control *control, struct err *err);
// 1 if the candidate can stand for the source, provided that their bytes are equal; else 0, or a
// negative errno.
int pass_may_share(int source_fd, const struct inode *source, int candidate_fd,
                   const struct inode *candidate, bool drop_selinux_label, struct err *err);
// Whether the target supports reflinks. The probe creates two files, so it runs only on first use.
bool pass_has_reflinks(struct tree_copy *copy);
// Handles a WALK_FILE.
int pass_file(struct pass *pass, struct err *err);

// These three are about a name in the target's current directory.
// A mode of 0 means that there is none.
int pass_stat_target(struct pass *pass, const char *name, struct inode *ret, struct err *err);
int pass_discard(struct pass *pass, const char *name, struct err *err);
// Prepares to create the walk's current name: removes `existing` if there is one, and otherwise
// charges the budget for a new inode.
int pass_prepare_name(struct pass *pass, const struct inode *existing, struct err *err);
