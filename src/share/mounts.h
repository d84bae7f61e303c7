// The mounted shares, and the work that keeps each as mount_decide wants it.
#pragma once

#include "share/decide.h"
#include "share/state.h"

enum mount_work { WORK_NONE, WORK_VERIFY, WORK_WRITE, WORK_CLEAR, WORK_REMOVE };

struct share_mount {
    struct list_link link;
    struct shares *shares;
    struct arena arena;
    const char *target; // without symbolic links
    struct share_use use;
    struct grant *grant;
    struct backing *backing; // NULL while none is needed
    enum mount_state state;
    char *message; // may be NULL

    dev_t device;    // 0 until it is mounted
    uint32_t origin; // of its files; 0 while it has none
    bool cleared;
    uint64_t reviewed_serial, written_serial; // of the backing
    enum mount_work failed_work;
    unsigned failures;
    int64_t retry_ms;

    struct csi_call *publishing, *unpublishing; // one at most
    const char *asked_source;                   // of `publishing`, in whose arena it lives
    int64_t publish_deadline_ms;

    // While there is work, the worker reads `target`, `use` and `device`, and owns the rest of
    // these.
    enum mount_work work;
    struct job job;
    struct share_content *content;
    dev_t new_device;
    bool vanished; // what WORK_VERIFY found
    struct err failure;
};

// From the kernel's mount table. Blocks, so it is for the start, before the loop runs.
int mounts_recover(struct shares *shares, struct err *err);
struct share_mount *mounts_find(const struct shares *shares, const char *target);

// Drops its grant and its backing.
void mount_release_watches(struct share_mount *mount);

// These two answer the call. The target may have no other call pending.
void mounts_publish(struct shares *shares, const char *target, const struct share_use *use,
                    struct csi_call *call);
void mounts_unpublish(struct shares *shares, const char *target, struct csi_call *call);

// Returns when to call it again, or INT64_MAX.
int64_t mounts_reconcile(struct shares *shares, int64_t now_ms);
// Fails the pending calls. Jobs that have been submitted still finish.
void mounts_stop(struct shares *shares);
