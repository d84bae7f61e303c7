#include "volume/free_space.h"

#include <sys/statvfs.h>

#include "base/clock.h"
#include "base/waiters.h"
#include "host/block/mkfs.h"
#include "volume/state.h"

// For filesystems that make inodes as they go, and report none.
enum { BYTES_PER_INODE = 4096 };
// Long enough for whoever asked for a refresh to use it.
enum { FRESH_MS = 500 };
// A search of PATH takes many more calls than a reading, so a burst of readings shares one.
enum { MKFS_FRESH_MS = 1000 };

struct space_reading free_space_read_at(int dir_fd)
{
    static _Atomic uint64_t readings;
    struct space_reading reading = {.number = ++readings};
    struct statvfs status;
    if (fstatvfs(dir_fd, &status) < 0)
        return reading;
    reading.total_bytes = (int64_t)(status.f_blocks * status.f_frsize);
    reading.free_bytes = (int64_t)(status.f_bavail * status.f_frsize);
    reading.is_read_only = status.f_flag & ST_RDONLY;
    reading.total_inodes = (int64_t)status.f_files;
    reading.free_inodes =
        status.f_files ? (int64_t)status.f_favail : reading.free_bytes / BYTES_PER_INODE;
    return reading;
}

struct space_reading free_space_read(const struct disk *disk)
{
    return free_space_read_at(disk->facts.fd);
}

void free_space_open(struct disk *disk)
{
    disk->free_space.latest = free_space_read(disk);
    disk->free_space.mkfs_installed = mkfs_find_installed();
}

void free_space_note(struct disk *disk, const struct space_reading *reading)
{
    if (reading->number > disk->free_space.latest.number)
        disk->free_space.latest = *reading;
}

static void refresh_run(struct job *job)
{
    struct disk *disk = CONTAINER_OF(job, struct disk, free_space.job);
    int64_t now_ms = clock_steady_ms();
    if (now_ms >= disk->free_space.job_mkfs_expires_ms) {
        disk->free_space.job_mkfs_installed = mkfs_find_installed();
        disk->free_space.job_mkfs_expires_ms = now_ms + MKFS_FRESH_MS;
    }
    disk->free_space.job_reading = free_space_read(disk);
}

static void refresh_done(struct job *job)
{
    struct disk *disk = CONTAINER_OF(job, struct disk, free_space.job);
    struct free_space *space = &disk->free_space;
    free_space_note(disk, &space->job_reading);
    space->mkfs_installed = space->job_mkfs_installed;
    space->refreshed_ms = clock_steady_ms();
    waiters_answer(&space->waiters);
    space->running = false;
    if (space->again)
        free_space_refresh(disk, NULL, NULL);
}

void free_space_refresh(struct disk *disk, void (*done)(void *context), void *context)
{
    struct free_space *space = &disk->free_space;
    if (done)
        waiters_add(&space->next_waiters, done, context);
    // The reading that is under way may have been taken already.
    space->again = space->running;
    if (space->running)
        return;
    space->running = true;
    space->waiters = space->next_waiters;
    space->next_waiters = (struct list){0};
    space->job = (struct job){.run = refresh_run, .done = refresh_done};
    jobs_submit(disk->jobs, JOB_SHORT, &space->job);
}

void pool_refresh_space(struct pool *pool, void (*done)(void *context), void *context)
{
    if (pool && pool_is_present(pool))
        free_space_refresh(pool->disk, done, context);
    else if (done)
        done(context);
}

bool pool_space_is_fresh(const struct pool *pool)
{
    if (!pool || !pool_is_present(pool))
        return true;
    int64_t refreshed_ms = pool->disk->free_space.refreshed_ms;
    return refreshed_ms && clock_steady_ms() - refreshed_ms < FRESH_MS;
}
