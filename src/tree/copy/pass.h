// One pass of a copy, private to tree/. The source is walked; the target and the previous copy
// follow in step. pass.c handles the directories, and pass_file.c everything else.
#pragma once

#include "tree/copy/copy_workers.h"

struct tree_copy {
    struct tree_copy_options options;
    enum { REFLINKS_UNTRIED, REFLINKS_ABSENT, REFLINKS_WORK } reflinks;
    struct inode_table ledger;
    bool last_pass_finished, hurried;
    int64_t made_entries;
    int64_t past_effort, past_ms; // of all passes, for estimates
};

// A directory of the target. It outlives the visit, so that hard links can find it again.
struct place {
    struct place *parent; // NULL for the root
    const char *name;
    struct inode source;
    struct ledger_entry *entry;
};

struct pass {
    struct tree_copy *copy;
    struct tree_writers writers; // with no function if there can be none
    struct tree_pass result;
    struct walk walk;
    struct trail target;
    struct trail previous; // shorter than `target` where the previous copy lacks the directory
    struct place *here;
    struct inode_table first_names; // of the source's files that have several, by their number
    struct arena arena;
    struct copy_workers *workers;
};

int pass_run(struct tree_copy *copy, const struct tree_writers *writers, struct tree_pass *ret,
             struct err *err);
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
bool pass_has_reflinks(struct pass *pass);
// Handles a WALK_FILE.
int pass_file(struct pass *pass, struct err *err);

// These three are about a name in the target's current directory.
// A mode of 0 means that there is none.
int pass_stat_target(struct pass *pass, const char *name, struct inode *ret, struct err *err);
int pass_discard(struct pass *pass, const char *name, struct err *err);
// Prepares to create the walk's current name: removes `existing` if there is one, and otherwise
// charges the budget for a new inode.
int pass_prepare_name(struct pass *pass, const struct inode *existing, struct err *err);
