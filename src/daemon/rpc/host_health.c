#include "daemon/rpc/host_health.h"

#include <sys/statvfs.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/jobs.h"
#include "base/str.h"
#include "base/waiters.h"
#include "codec/times.h"
#include "config/config.h"
#include "host/mount/filesystem.h"
#include "host/remedy.h"
#include "net/listener.h"
#include "store/store.h"

enum { OVERDUE_AFTER_MS = 3000 };

struct findings {
    struct arena arena;
    struct list conditions;
};

struct host_health {
    const char *state_dir, *config_file;
    const struct stat *identity;
    struct jobs *jobs; // its own, so that a check never queues behind mounts on a hung disk
    struct job job;
    uv_timer_t overdue;
    int64_t began_ms;
    bool checking, is_overdue, stopped;
    struct list waiters, later_waiters; // for the running check, and for the one after it
    struct findings last, next;         // `next` is the worker's
};

#define PROBLEM(...) condition_add_with_remedy(conditions, arena, CONDITION_PROBLEM, __VA_ARGS__)

void host_health_report_faults(const char *path, unsigned faults, struct arena *arena,
                               struct list *conditions)
{
    bool is_read_only = faults & FILESYSTEM_READ_ONLY;
    if (is_read_only || faults & FILESYSTEM_STOPPED)
        PROBLEM("Disk", is_read_only ? "ReadOnly" : "Failed",
                arena_printf(arena, "the filesystem of %s %s", path,
                             is_read_only ? "is read-only" : "has stopped after an error"),
                remedy_for(is_read_only ? -EROFS : -EIO));
    if (faults & FILESYSTEM_FULL)
        PROBLEM(
            "Disk", "Full",
            arena_printf(arena,
                         "the filesystem of %s is full, so pods cannot write to directory volumes",
                         path),
            "see `orlop df`, and free some space or grow the filesystem");
    if (faults & FILESYSTEM_OUT_OF_INODES)
        PROBLEM("Disk", "NoInodes",
                arena_printf(arena, "the filesystem of %s has run out of inodes", path),
                "delete files, volumes or snapshots");
}

static void report_disk(const struct host_health *health, struct arena *arena,
                        struct list *conditions)
{
    const char *path = health->state_dir;
    if (file_has_moved(path, health->identity))
        PROBLEM("Disk", "Missing", arena_printf(arena, "the store is no longer at %s", path),
                "mount the data disk there, and restart Orlop");
    else
        host_health_report_faults(path, filesystem_faults(path, STORE_IDENTITY_FILE), arena,
                                  conditions);
}

// The daemon runs on with what it read at its start, so a mistake would show at the next boot.
static void report_configuration(const struct host_health *health, struct arena *arena,
                                 struct list *conditions)
{
    auto_arena struct arena scratch = {0};
    struct config config;
    struct err err;
    struct stat file;
    // A pipe cannot be read again.
    if (stat(str_or(health->config_file, CONFIG_DEFAULT_FILE), &file) == 0 &&
        !S_ISREG(file.st_mode))
        return;
    int r = config_load(&scratch, health->config_file, &config, &err);
    if (r < 0 && !remedy_for(r))
        condition_add_with_remedy(conditions, arena, CONDITION_NOTICE, "Configuration", "Invalid",
                                  err.msg, CONFIG_MISTAKE_REMEDY);
}

static void run_check(struct job *job)
{
    struct host_health *health = CONTAINER_OF(job, struct host_health, job);
    if (health->state_dir)
        report_disk(health, &health->next.arena, &health->next.conditions);
    report_configuration(health, &health->next.arena, &health->next.conditions);
}

static void answer_all(struct host_health *health)
{
    waiters_answer(&health->waiters);
    waiters_answer(&health->later_waiters);
}

static void on_overdue(uv_timer_t *timer)
{
    struct host_health *health = timer->data;
    health->is_overdue = true;
    answer_all(health);
}

static void start_check(struct host_health *health)
{
    health->waiters = health->later_waiters;
    health->later_waiters = (struct list){0};
    health->checking = true;
    health->began_ms = clock_steady_ms();
    uv_timer_start(&health->overdue, on_overdue, OVERDUE_AFTER_MS, 0);
    jobs_submit(health->jobs, JOB_SHORT, &health->job);
}

static void finish_check(struct job *job)
{
    struct host_health *health = CONTAINER_OF(job, struct host_health, job);
    arena_free(&health->last.arena);
    health->last = health->next;
    health->next = (struct findings){0};
    health->is_overdue = false;
    uv_timer_stop(&health->overdue);
    waiters_answer(&health->waiters);
    health->checking = false;
    if (health->later_waiters.first)
        start_check(health);
}

struct host_health *host_health_new(uv_loop_t *loop, const char *state_dir,
                                    const struct stat *identity, const char *config_file)
{
    struct host_health *health = xmalloc(sizeof *health);
    *health = (struct host_health){.state_dir = state_dir,
                                   .config_file = config_file,
                                   .identity = identity,
                                   .jobs = jobs_new(loop),
                                   .job = {.run = run_check, .done = finish_check}};
    uv_timer_init(loop, &health->overdue);
    health->overdue.data = health;
    return health;
}

void host_health_refresh(struct host_health *health, void (*done)(void *context), void *context)
{
    if (health->stopped || health->is_overdue) {
        done(context);
        return;
    }
    waiters_add(&health->later_waiters, done, context);
    if (!health->checking)
        start_check(health);
}

void host_health_report(const struct host_health *health, struct arena *arena,
                        struct list *conditions)
{
    LIST_FOREACH (struct condition, found, &health->last.conditions)
        condition_add_with_remedy(conditions, arena, found->level, found->type, found->reason,
                                  found->message, found->remedy);
    int64_t running_ms = clock_steady_ms() - health->began_ms;
    // A problem at once: the disk may have hung long before anybody asked.
    if (health->is_overdue)
        condition_add_with_remedy(
            conditions, arena, CONDITION_PROBLEM, "Disk", "NotChecked",
            arena_printf(arena,
                         "the check of the disk and the configuration has not ended after %s, so a "
                         "fault may be missing here",
                         duration_human(running_ms).text),
            "ask again, and if this lasts, look for a hung disk in `dmesg`")
            ->blocks_boot = true;
    // O_PATH takes a descriptor, and asks no filesystem for anything.
    auto_close int probe = open("/", O_PATH | O_CLOEXEC);
    int code = probe < 0 ? -errno : 0;
    if (code == -EMFILE || code == -ENFILE)
        PROBLEM("Descriptors", "Exhausted", "no file can be opened", remedy_for(code));
    if (listeners_problem())
        PROBLEM("Sockets", "NotListening", listeners_problem(), NULL);
}

void host_health_stop(struct host_health *health)
{
    health->stopped = true;
    answer_all(health);
    uv_close((uv_handle_t *)&health->overdue, NULL);
}

void host_health_free(struct host_health *health)
{
    jobs_free(health->jobs);
    arena_free(&health->last.arena);
    free(health);
}
