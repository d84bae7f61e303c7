// The worker threads of one pass. The walking thread creates every file; the workers copy the data
// and metadata of regular files, using only descriptors.
#pragma once

#include "tree/copy/ledger.h"
#include "tree/walk.h"

struct file_job {
    int source_fd, target_fd;
    struct inode source;
    ino_t target;
    struct ledger_entry entry;
    bool in_use; // the source may have writers
    struct walk_path path;
};

struct copy_workers;

struct copy_workers *copy_workers_new(const struct tree_copy_options *options,
                                      struct ledger *ledger);
// Takes both descriptors, and waits while the queue is full. If a job fails, the copy's control is
// abandoned, and copy_workers_finish says why.
int copy_workers_add(struct copy_workers *workers, const struct file_job *job, struct err *err);
// Waits for the jobs, and frees the workers. `status` is how the walk ended: if negative, the jobs
// are abandoned. Returns the failure that came first. Sets *disturbed if a file changed under a
// job.
int copy_workers_finish(struct copy_workers *workers, int status, bool *disturbed, struct err *err);
