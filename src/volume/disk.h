// A disk is the filesystem that one or more pools lie on. They share its free space, so they also
// share its account, its keeper and its audits. Each disk has workers of its own, so one that hangs
// holds up no other.
#pragma once

#include "volume/backend/limit.h"
#include "volume/free_space.h"
#include "volume/keeper.h"

// What the disk's space is promised to, besides what each pool owes. space.c keeps it.
struct space_account {
    int64_t kept_bytes; // what erasing all kept items would free
    // While the keeper waits for the space of those that it has erased; else 0.
    int64_t expected_free_bytes;
    _Atomic int64_t claimed_bytes; // set aside for the operations that are running
    _Atomic int64_t booked_bytes;  // by all operations since the start; only differences count
};

struct disk_audits {
    struct list queue; // audit.c's; the first is running
    int64_t rested_ms;
    bool found_no_room;
};

// What a worker finds out about a filesystem.
struct disk_facts {
    int fd;       // a directory on it
    dev_t device; // as in the mount table, and so the same for all of a btrfs
    const char *type;
    struct limits limits;
};

struct disk {
    // Constant while a pool is on it, so workers may read these.
    struct volumes *volumes;
    struct jobs *jobs;
    struct disk_facts facts;

    size_t pool_count; // 0 if it is spare
    struct space_account account;
    struct free_space free_space;
    struct keeper keeper;
    struct disk_audits audits;
};

// Blocks. Close `ret->fd` unless a disk takes it.
int disk_facts_read(int dir_fd, struct disk_facts *ret, struct err *err);
// The disk that has that filesystem already, or else a spare one, which takes `facts->fd`.
struct disk *disk_join(struct volumes *volumes, struct disk_facts *facts);
// Whether work other than an operation may be using any of the disk's pools.
bool disk_is_busy(const struct disk *disk);
// Only while it is not busy. Returns a descriptor for a worker to close, or -1.
int disk_leave(struct disk *disk);

// Whether a copy may share blocks with its source, as on XFS and btrfs.
bool disk_shares_blocks(const struct disk *disk);
// How long erased data may take to come back as free space.
int64_t disk_settling_ms(const struct disk *disk);
// Whether the trash of one of its pools is being emptied, and when that last ended.
bool disk_is_sweeping(const struct disk *disk, int64_t *ret_ended_ms);
