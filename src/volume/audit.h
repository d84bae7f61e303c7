// Measures where a disk's space has gone: what each directory volume holds now, and what only
// snapshots hold. An audit reads the layout of every item, so it runs only when a person asks or
// space is short, and one at a time. On the loop.
#pragma once

#include "volume/volume.h"

// Whether erasing some of a volume's snapshots would make room.
struct pruning_question {
    // Both are NULL-terminated. There are several volumes if they are snapshotted as a group.
    const char *const *volume_ids, *const *snapshot_ids;
    bool for_next_snapshot; // the room is for that, and not only for what is owed
};

struct pruning_answer {
    int64_t freed_bytes;  // if all of those snapshots go
    int64_t needed_bytes; // for the next snapshot, if that was asked
    // What the volume's own writes have cost since its newest snapshot, with which it shared
    // blocks. It is 0 unless that is more than was available then, and so would alone overdraw the
    // store.
    int64_t overdraft_bytes;
    int64_t spare_bytes; // as in struct volumes_space, when the volumes had just been measured
    // By clock_steady_ms. Until `settled_ms`, erased data may not have come back as free space.
    int64_t measured_ms, settled_ms;
};

// Covers all pools on the disk of this one, which must be present. `question` may be NULL, and is
// copied. The waiter gets no record.
void pool_audit(struct pool *pool, const struct pruning_question *question,
                struct volume_waiter waiter);
// False while the last audit has not been followed by a rest of ten times its length.
bool pool_audit_is_due(const struct pool *pool);
// Whether the last audit left no room for a new volume.
bool pool_audit_found_no_room(const struct pool *pool);
// The last answer to this very question, or NULL. Borrowed as records are.
const struct pruning_answer *volumes_pruning_answer(const struct volumes *volumes,
                                                    const struct pruning_question *question);
// The bytes that no volume and no newer snapshot shares with this one, which come back once it and
// the older ones are erased. As of the last audit; negative if none has measured the snapshot.
int64_t snapshot_held_bytes(const struct volumes *volumes, const char *id);
