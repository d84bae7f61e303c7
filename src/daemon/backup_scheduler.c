#include "daemon/backup_scheduler.h"

#include <poll.h>
#include <spawn.h>
#include <sys/param.h>
#include <sys/wait.h>
#include <unistd.h>

#include "backup/moment.h"
#include "backup/schedule.h"
#include "base/backoff.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/str.h"
#include "daemon/rpc/backup_plan.h"

enum { LOOK_EVERY_MS = 100, KILL_AFTER_MS = 3000, GIVE_UP_AFTER_MS = 4000, FIRST_RETRY_TICKS = 5 };
// The child's exit status when it has noted its failures in the state.
enum { EXIT_NOTED = 1 };

struct reload {
    struct job job;
    struct backup_scheduler *scheduler;
    struct control_call *call;
    uint64_t number;
    struct buf text;
};

static void read_state(struct job *job)
{
    struct reload *reload = CONTAINER_OF(job, struct reload, job);
    struct err ignored;
    file_read(AT_FDCWD, reload->scheduler->state_path, BACKUP_MOST_STATE_BYTES, &reload->text,
              &ignored);
}

static void take_state(struct job *job)
{
    auto_free struct reload *reload = CONTAINER_OF(job, struct reload, job);
    struct backup_scheduler *scheduler = reload->scheduler;
    if (reload->number > scheduler->newest_read) {
        scheduler->newest_read = reload->number;
        free(scheduler->state_text);
        scheduler->state_text = xstrdup(reload->text.data);
    }
    buf_free(&reload->text);
    if (!reload->call)
        return;
    free(scheduler->child_problem);
    scheduler->child_problem = NULL;
    control_reply(reload->call, json_new(control_call_arena(reload->call), JSON_OBJECT));
}

static struct job *reload_new(struct backup_scheduler *scheduler, struct control_call *call)
{
    struct reload *reload = xmalloc(sizeof *reload);
    *reload = (struct reload){{.run = read_state, .done = take_state},
                              scheduler,
                              call,
                              .number = ++scheduler->reads_begun};
    return &reload->job;
}

void backup_scheduler_reload(struct backup_scheduler *scheduler, struct control_call *call)
{
    jobs_submit(scheduler->jobs, JOB_SHORT, reload_new(scheduler, call));
}

// A signal that comes twice ends the child before it has removed its lock. So this is sent once,
// and is not SIGTERM, which systemd sends to all of the service's processes.
static void ask_child_to_end(struct backup_scheduler *scheduler)
{
    pid_t pid = atomic_exchange(&scheduler->child, 0);
    if (pid)
        kill(pid, SIGHUP);
}

// The child is this very program, even if a package has replaced the file. One that hangs on a dead
// disk is left behind.
static void run_child(struct job *job)
{
    struct backup_scheduler *scheduler = CONTAINER_OF(job, struct backup_scheduler, job);
    const char *const command[] = {"orlop",    "backup",          "run", "--scheduled",
                                   "--socket", scheduler->socket, NULL};
    pid_t pid = 0;
    scheduler->wait_status =
        -posix_spawn(&pid, "/proc/self/exe", NULL, NULL, (char *const *)command, environ);
    scheduler->child = pid;
    for (int stopping_ms = 0; scheduler->wait_status == 0 && stopping_ms < GIVE_UP_AFTER_MS &&
                              waitpid(pid, &scheduler->wait_status, WNOHANG) == 0;) {
        if (scheduler->is_stopping)
            ask_child_to_end(scheduler);
        if (stopping_ms == KILL_AFTER_MS)
            kill(pid, SIGKILL);
        stopping_ms += scheduler->is_stopping ? LOOK_EVERY_MS : 0;
        poll(NULL, 0, LOOK_EVERY_MS);
    }
    scheduler->child = 0;
}

static void child_ended(struct job *job)
{
    struct backup_scheduler *scheduler = CONTAINER_OF(job, struct backup_scheduler, job);
    int status = scheduler->wait_status;
    int64_t tick_ms = schedule_tick_ms(&scheduler->settings);
    scheduler->is_running = false;
    scheduler->failures = status ? scheduler->failures : 0;
    scheduler->not_before_ms =
        clock_steady_ms() +
        (status
             ? (int64_t)backoff_next_ms(
                   &scheduler->failures, (uint64_t)(FIRST_RETRY_TICKS * tick_ms),
                   (uint64_t)MAX(scheduler->settings.interval_ms / 8, FIRST_RETRY_TICKS * tick_ms))
             : 0);
    free(scheduler->child_problem);
    scheduler->child_problem =
        status < 0                         ? xprintf("could not be started: %s", strerror(-status))
        : WIFSIGNALED(status)              ? xprintf("was killed by signal %d", WTERMSIG(status))
        : WEXITSTATUS(status) > EXIT_NOTED ? xstrdup("could not note its outcome in the store")
                                           : NULL;
}

static bool is_due(const struct backup_scheduler *scheduler, int64_t now_ms)
{
    auto_arena struct arena arena = {0};
    const struct json *state = json_parse_or_null(&arena, scheduler->state_text);
    int64_t ms = schedule_ms_into_interval(&scheduler->settings,
                                           volumes_store_id(scheduler->admin->volumes), now_ms);
    bool is_done = moment_is_within(json_member(state, "run"), scheduler->boot, ms);
    JSON_FOREACH (claim, is_done ? backup_claims(scheduler->admin, false, &arena) : NULL)
        is_done &= json_member(claim, "skip") ||
                   moment_is_within(
                       json_member(json_member(state, "volumes"), json_get_string(claim, "volume")),
                       scheduler->boot, ms);
    return !is_done;
}

static void tick(uv_timer_t *timer)
{
    struct backup_scheduler *scheduler = timer->data;
    int64_t now_ms = clock_wall_ns() / NS_PER_MS;
    // Every window gets a try at its start, however often the last one failed.
    if (schedule_ms_left_in_window(&scheduler->settings, now_ms) == 0) {
        scheduler->not_before_ms = scheduler->failures = 0;
        // The child notes since when backups are wanted. Otherwise a box that is off during every
        // window would never be overdue.
        if (scheduler->has_run_child || !str_empty(scheduler->state_text))
            return;
    } else if (scheduler->is_running || clock_steady_ms() < scheduler->not_before_ms ||
               !is_due(scheduler, now_ms)) {
        return;
    }
    scheduler->is_running = scheduler->has_run_child = true;
    scheduler->job = (struct job){.run = run_child, .done = child_ended};
    jobs_submit(scheduler->jobs, JOB_BACKUP, &scheduler->job);
}

struct backup_scheduler *backup_scheduler_start(uv_loop_t *loop, struct jobs *jobs,
                                                const struct admin *admin, const char *socket)
{
    struct backup_scheduler *scheduler = xmalloc(sizeof *scheduler);
    *scheduler = (struct backup_scheduler){
        .admin = admin, .jobs = jobs, .socket = socket, .started_ms = clock_steady_ms()};
    struct arena *arena = &scheduler->arena;
    const struct backup_settings *settings = &scheduler->settings;
    struct err checked_before;
    backup_settings_read(arena, admin->backup, &scheduler->settings, &checked_before);
    scheduler->boot = str_or(config_machine_ids(arena).boot, "unknown");
    scheduler->state_path =
        str_join(arena, admin->state_dir, "/", backup_directory_of(arena, settings->repository),
                 "/" BACKUP_STATE_FILE, NULL);
    struct job *first = reload_new(scheduler, NULL);
    read_state(first);
    take_state(first);

    uv_timer_init(loop, &scheduler->timer);
    scheduler->timer.data = scheduler;
    int64_t tick_ms = schedule_tick_ms(settings);
    uv_timer_start(
        &scheduler->timer, tick,
        (uint64_t)(tick_ms + schedule_first_delay_ms(settings, volumes_store_id(admin->volumes))),
        (uint64_t)tick_ms);
    return scheduler;
}

void backup_scheduler_stop(struct backup_scheduler *scheduler)
{
    scheduler->is_stopping = true;
    ask_child_to_end(scheduler);
    uv_close((uv_handle_t *)&scheduler->timer, NULL);
}

void backup_scheduler_free(struct backup_scheduler *scheduler)
{
    free(scheduler->state_text);
    free(scheduler->child_problem);
    arena_free(&scheduler->arena);
    free(scheduler);
}
