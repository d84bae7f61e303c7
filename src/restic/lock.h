// restic's locks: any number of shared ones, or a single exclusive one.
#pragma once

#include "restic/repository.h"

enum lock_kind {
    LOCK_KIND_SHARED,
    LOCK_KIND_EXCLUSIVE,
    // For work that only reads. It goes on without a lock if none can be had, as on a read-only
    // target. A prune can then make it fail, but cannot make it wrong.
    LOCK_KIND_IF_POSSIBLE,
};

// Replaces the lock that is held, if any, and removes Orlop's stale ones. -EBUSY if another is in
// the way.
int lock_take(struct repository *repository, enum lock_kind kind, struct err *err);
// For every loop that may run long: as pace_check, and renews the lock when that is due.
int lock_tend(struct repository *repository, struct err *err);
// Before a step that is safe only under the lock: -ENOLCK if it has lapsed or has been removed.
int lock_confirm(struct repository *repository, struct err *err);
void lock_release(struct repository *repository);
