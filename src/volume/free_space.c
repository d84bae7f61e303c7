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

struct space_reading free_space_read(struct pool *pool)
{
    struct space_reading reading = {.number = ++pool->free_space.readings};
    struct statvfs status;
    if (fstatvfs(pool->store.root_fd, &status) < 0)
        return reading;
    reading.total_bytes = (int64_t)(status.f_blocks * status.f_frsize);
    reading.free_bytes = (int64_t)(status.f_bavail * status.f_frsize);
    reading.total_inodes = (int64_t)status.f_files;
    reading.free_inodes =
        status.f_files ? (int64_t)status.f_favail : reading.free_bytes / BYTES_PER_INODE;
    return reading;
}

void free_space_open(struct pool *pool)
{
    pool->free_space.latest = free_space_read(pool);
    pool->free_space.mkfs_installed = mkfs_find_installed();
}

void free_space_note(struct pool *pool, const struct space_reading *reading)
{
    if (reading->number > pool->free_space.latest.number)
        pool->free_space.latest = *reading;
}

static void refresh_run(struct job *job)
{
    struct pool *pool = CONTAINER_OF(job, struct pool, free_space.job);
    int64_t now_ms = clock_steady_ms();
    if (now_ms >= pool->free_space.job_mkfs_expires_ms) {
        pool->free_space.job_mkfs_installed = mkfs_find_installed();
        pool->free_space.job_mkfs_expires_ms = now_ms + MKFS_FRESH_MS;
    }
    pool->free_space.job_reading = free_space_read(pool);
}

static void refresh_done(struct job *job)
{
    struct pool *pool = CONTAINER_OF(job, struct pool, free_space.job);
    struct free_space *space = &pool->free_space;
    free_space_note(pool, &space->job_reading);
    space->mkfs_installed = space->job_mkfs_installed;
    space->refreshed_ms = clock_steady_ms();
    waiters_answer(&space->waiters);
    space->running = false;
    if (space->again)
        free_space_refresh(pool, NULL, NULL);
}

void free_space_refresh(struct pool *pool, void (*done)(void *context), void *context)
{
    struct free_space *space = &pool->free_space;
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
    jobs_submit(pool->jobs, JOB_SHORT, &space->job);
}

void volumes_refresh_space(struct volumes *volumes, void (*done)(void *context), void *context)
{
    free_space_refresh(&volumes->pool, done, context);
}

bool volumes_space_is_fresh(const struct volumes *volumes)
{
    int64_t refreshed_ms = volumes->pool.free_space.refreshed_ms;
    return refreshed_ms && clock_steady_ms() - refreshed_ms < FRESH_MS;
}
