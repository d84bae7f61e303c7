// How much of a disk is free. statvfs(2) can hang with the disk, so workers read it
// and the loop keeps the latest reading. Nothing polls: it is read before an operation is admitted,
// after work that changes the space account, and when someone asks.
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "base/jobs.h"

struct disk;

// All figures are 0 if the filesystem did not answer.
struct space_reading {
    uint64_t number; // a higher one was begun later; 0 for no reading
    int64_t total_bytes, free_bytes, free_inodes;
    int64_t total_inodes; // 0 where they are made as needed
    bool is_read_only;
};

struct free_space {
    struct space_reading latest;
    // Admission needs this too, and the loop may not search PATH for it. For mkfs_check_among.
    unsigned mkfs_installed;
    int64_t refreshed_ms; // by clock_steady_ms

    struct job job;
    bool running, again;
    struct list waiters, next_waiters;
    struct space_reading job_reading;
    unsigned job_mkfs_installed;
    int64_t job_mkfs_expires_ms;
};

// Blocks; for any thread.
struct space_reading free_space_read(const struct disk *disk);
// The same of any directory.
struct space_reading free_space_read_at(int dir_fd);
// Blocks. Takes the first reading.
void free_space_open(struct disk *disk);

// On the loop: keeps the reading, unless one that was begun later has been noted. Note it together
// with the change to the account that it has to reflect.
void free_space_note(struct disk *disk, const struct space_reading *reading);
// On the loop. `done`, which may be NULL, runs once a reading that was begun after this call has
// been noted, and never inside this call. Callers hear in the order of their calls.
void free_space_refresh(struct disk *disk, void (*done)(void *context), void *context);
