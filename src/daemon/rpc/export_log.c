#include "daemon/rpc/export_log.h"

#include <limits.h>
#include <poll.h>

#include "base/clock.h"
#include "base/condition.h"
#include "base/file.h"
#include "base/str.h"
#include "codec/times.h"

#define LOG_FILE "exports.json"
#define RUN_AGAIN "run the export again"
#define OR_FORGET ", or if the directory is given up, run `orlop snapshot export-all --forget %s`"

enum { MOST_DIRECTORIES = 32, MOST_FILE_BYTES = 4 << 20 };

struct directory {
    struct arena arena;
    struct json *entry;  // as in the file, with the members that a newer Orlop wrote
    int run_fd;          // a pipe that the run in progress holds open, or -1
    int64_t reported_ms; // by clock_steady_ms: its last outcome, or else the daemon's start
    bool is_inherited;   // that outcome is older than this daemon
    struct list_link link;
};

struct caller {
    struct control_call *call;
    struct list_link link;
};

struct export_log {
    struct jobs *jobs;
    const char *state_dir;
    const struct stat *identity;
    struct list directories; // the least recently reported first
    char *problem;           // why the file could not be read or written, or NULL
    struct list waiting;     // of struct caller, for the next write
    bool writing;
};

struct write {
    struct job job;
    struct export_log *log;
    struct list callers;
    struct buf text;
    struct err err;
};

static struct directory *add_directory(struct export_log *log, const struct json *entry)
{
    struct directory *directory = xmalloc(sizeof *directory);
    *directory = (struct directory){.run_fd = -1, .reported_ms = clock_steady_ms()};
    directory->entry = json_copy(&directory->arena, entry);
    list_append(&log->directories, &directory->link);
    return directory;
}

static void drop_directory(struct export_log *log, struct directory *directory)
{
    list_remove(&log->directories, &directory->link);
    fd_close(&directory->run_fd);
    arena_free(&directory->arena);
    free(directory);
}

static struct directory *find_directory(const struct export_log *log, const char *path)
{
    LIST_FOREACH (struct directory, directory, &log->directories)
        if (str_eq(json_get_string(directory->entry, "folder"), path))
            return directory;
    return NULL;
}

struct export_log *export_log_open(struct jobs *jobs, const char *state_dir,
                                   const struct stat *identity)
{
    struct export_log *log = xmalloc(sizeof *log);
    *log = (struct export_log){.jobs = jobs, .state_dir = state_dir, .identity = identity};
    auto_arena struct arena arena = {0};
    auto_buf struct buf text = {0};
    auto_free char *path = xprintf("%s/" LOG_FILE, state_dir);
    struct json *document = NULL;
    struct err err;
    int r = file_read(AT_FDCWD, path, MOST_FILE_BYTES, &text, &err);
    if (r == 0)
        r = json_parse(&arena, buf_text(&text), text.length, &document, &err);
    if (r < 0 && r != -ENOENT)
        log->problem = xprintf("%s cannot be read: %s", path, err.msg);
    JSON_FOREACH (entry, r == 0 ? json_member(document, "exports") : NULL) {
        const char *directory = json_get_string(entry, "folder");
        if (directory && !find_directory(log, directory))
            add_directory(log, entry)->is_inherited = true;
    }
    return log;
}

void export_log_free(struct export_log *log)
{
    LIST_FOREACH (struct directory, directory, &log->directories)
        drop_directory(log, directory);
    free(log->problem);
    free(log);
}

static int write_file(const struct export_log *log, const struct buf *text, struct err *err)
{
    struct stat found;
    auto_close int fd = open(log->state_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &found) < 0)
        return err_sys(err, "open %s", log->state_dir);
    if (found.st_dev != log->identity->st_dev || found.st_ino != log->identity->st_ino)
        return err_set(err, -ENOMEDIUM, "the store is no longer at %s", log->state_dir);
    return file_replace(fd, LOG_FILE, text->data, text->length, err);
}

static void write_run(struct job *job)
{
    struct write *write = CONTAINER_OF(job, struct write, job);
    if (write_file(write->log, &write->text, &write->err) == 0)
        write->err.code = 0;
}

static void write_if_wanted(struct export_log *log);

static void write_done(struct job *job)
{
    auto_free struct write *write = CONTAINER_OF(job, struct write, job);
    struct export_log *log = write->log;
    free(log->problem);
    log->problem =
        write->err.code ? xprintf(LOG_FILE " could not be written: %s", write->err.msg) : NULL;
    LIST_FOREACH (struct caller, caller, &write->callers) {
        if (write->err.code)
            control_fail(caller->call, &write->err);
        else
            control_reply(caller->call, json_new(control_call_arena(caller->call), JSON_OBJECT));
    }
    buf_free(&write->text);
    log->writing = false;
    write_if_wanted(log);
}

static void write_if_wanted(struct export_log *log)
{
    if (log->writing || !log->waiting.first)
        return;
    struct write *write = xmalloc(sizeof *write);
    *write = (struct write){
        .job = {.run = write_run, .done = write_done}, .log = log, .callers = log->waiting};
    log->waiting = (struct list){0};
    log->writing = true;
    auto_arena struct arena arena = {0};
    struct json *document = json_build(&arena, "{exports: []}");
    LIST_FOREACH (struct directory, directory, &log->directories)
        json_append(json_member(document, "exports"), json_copy(&arena, directory->entry));
    json_write_pretty(&write->text, document);
    jobs_submit(log->jobs, JOB_SHORT, &write->job);
}

static bool has_died(const struct directory *directory)
{
    return json_get_bool(directory->entry, "running") &&
           (directory->run_fd < 0 || poll(&(struct pollfd){.fd = directory->run_fd}, 1, 0) > 0);
}

static int64_t count_in(const struct json *object, const char *key)
{
    int64_t count = json_get_int(object, key, 0);
    return count > 0 && count < INT32_MAX ? count : 0;
}

// `outcome` has the members of a report that ends a run.
static void set_outcome(struct json *entry, const struct json *outcome, struct arena *arena)
{
    static const char *const members[] = {"faults", "exportedClaims", "unprotectedClaims"};
    for (size_t i = 0; i < ARRAY_LEN(members); i++)
        json_set(entry, members[i], json_build(arena, "%p", json_member(outcome, members[i])));
    bool failed = json_first(json_member(outcome, "faults"));
    json_set(entry, "failedRuns",
             json_build(arena, "%ld", failed ? count_in(entry, "failedRuns") + 1 : 0));
    json_set(entry, "running", NULL);
}

// The directory's entry, in which a run that has died counts as one that failed.
static struct json *current_entry(const struct directory *directory, struct arena *arena)
{
    struct json *entry = json_copy(arena, directory->entry);
    if (has_died(directory))
        set_outcome(entry,
                    json_build(arena, "{faults: [{reason: Interrupted, message: %s}]}",
                               "it was killed, or the node or the daemon stopped meanwhile"),
                    arena);
    return entry;
}

// Drops the oldest directory that has nothing to report, so that exports by hand into ever new
// directories cannot push out one that has failed, is running or has a deadline.
static int make_room(struct export_log *log, struct err *err)
{
    struct directory *spare = NULL;
    size_t count = 0;
    LIST_FOREACH (struct directory, directory, &log->directories) {
        count++;
        if (!spare && !count_in(directory->entry, "failedRuns") &&
            !json_get_bool(directory->entry, "running") &&
            !count_in(directory->entry, "overdueAfterSeconds"))
            spare = directory;
    }
    if (count < MOST_DIRECTORIES)
        return 0;
    if (!spare)
        return err_set(err, -ERANGE,
                       "the exports to %d directories are watched already; give up one with `orlop "
                       "snapshot export-all --forget DIRECTORY`",
                       MOST_DIRECTORIES);
    drop_directory(log, spare);
    return 0;
}

static int take_report(struct export_log *log, struct control_call *call, const struct json *params,
                       struct err *err)
{
    struct arena *arena = control_call_arena(call);
    const char *path = json_get_string(params, "folder"), *event = json_get_string(params, "event");
    bool starts = str_eq(event, "start"), forgets = str_eq(event, "forget");
    if (!str_after(path, "/") || strlen(path) >= PATH_MAX ||
        !(starts || forgets || str_eq(event, "end")))
        return err_set(err, -EINVAL,
                       "expected `folder`, an absolute path, and `event`: start, end or forget");
    struct directory *old = find_directory(log, path);
    if (forgets && !old && !log->problem)
        return err_set(err, -ENOENT, "no export to %.200s is on record; see `orlop status`", path);
    if (forgets) {
        if (old)
            drop_directory(log, old);
        return 0;
    }
    if (!old && make_room(log, err) < 0)
        return err_code(err);

    struct json *entry = !old     ? json_build(arena, "{folder: %s}", path)
                         : starts ? current_entry(old, arena)
                                  : json_copy(arena, old->entry);
    if (json_member(params, "overdueAfterSeconds"))
        json_set(entry, "overdueAfterSeconds",
                 json_build(arena, "%ld", count_in(params, "overdueAfterSeconds")));
    if (starts)
        json_set(entry, "running", json_build(arena, "true"));
    else
        set_outcome(entry, params, arena);
    if (!starts || !old)
        json_set(entry, "reportedAt", json_build(arena, "%s", time_format(clock_wall_ns()).text));

    struct directory *directory = add_directory(log, entry);
    if (starts)
        directory->run_fd = fcntl(control_call_descriptor(call), F_DUPFD_CLOEXEC, 0);
    if (starts && old) {
        directory->reported_ms = old->reported_ms;
        directory->is_inherited = old->is_inherited;
    }
    if (old)
        drop_directory(log, old);
    return 0;
}

void export_log_report(struct export_log *log, struct control_call *call, const struct json *params)
{
    struct err err;
    if (take_report(log, call, params, &err) < 0) {
        control_fail(call, &err);
        return;
    }
    struct caller *caller = ARENA_NEW(control_call_arena(call), struct caller);
    caller->call = call;
    list_append(&log->waiting, &caller->link);
    write_if_wanted(log);
}

// The steady clock gives the time since this daemon started. For an older outcome the wall clock
// counts too, but only where it gives a greater age.
static int64_t age_ms_of(const struct directory *directory)
{
    int64_t age_ms = clock_steady_ms() - directory->reported_ms, reported_ns;
    if (!directory->is_inherited ||
        !time_parse(json_get_string(directory->entry, "reportedAt"), &reported_ns))
        return age_ms;
    int64_t by_wall_ms = clock_wall_ns() / NS_PER_MS - reported_ns / NS_PER_MS;
    return by_wall_ms > age_ms ? by_wall_ms : age_ms;
}

// A `reportedAt` in the future would keep an export from ever being overdue on a daemon that
// restarts often.
static bool is_dated_ahead(const struct directory *directory, int64_t by_more_than_s)
{
    int64_t reported_ns;
    return directory->is_inherited &&
           time_parse(json_get_string(directory->entry, "reportedAt"), &reported_ns) &&
           reported_ns / NS_PER_SECOND - clock_wall_ns() / NS_PER_SECOND > by_more_than_s;
}

static void report_fault(const char *path, const struct json *fault, int64_t failed_runs,
                         struct arena *arena, struct list *conditions)
{
    static const struct {
        const char *reason, *remedy;
    } kinds[] = {
        {"NoSnapshot", "give each a snapshot schedule or leave it out with --skip, and " RUN_AGAIN},
        {"DamagedArchive", "check the directory's disk, and " RUN_AGAIN},
        {"Interrupted", "see `journalctl -u orlop-export`, and " RUN_AGAIN},
        {"Failed", "then " RUN_AGAIN},
    };
    size_t i = 0;
    while (i < ARRAY_LEN(kinds) - 1 && !str_eq(kinds[i].reason, json_get_string(fault, "reason")))
        i++;
    condition_add_with_remedy(
        conditions, arena, CONDITION_PROBLEM, "Exports", kinds[i].reason,
        arena_printf(arena, "the export to %s failed%s: %s", path,
                     failed_runs > 1 ? arena_printf(arena, " %ld times in a row", (long)failed_runs)
                                     : "",
                     str_or(json_get_string(fault, "message"), "no cause is known")),
        arena_printf(arena, "%s" OR_FORGET, kinds[i].remedy, path));
}

struct json *export_log_status(const struct export_log *log, struct arena *arena,
                               struct list *conditions)
{
    if (log->problem)
        condition_add_with_remedy(conditions, arena, CONDITION_PROBLEM, "Exports", "NotRecorded",
                                  log->problem, RUN_AGAIN ", which writes it anew");
    struct json *exports = log->directories.first ? json_new(arena, JSON_ARRAY) : NULL;
    LIST_FOREACH (struct directory, directory, &log->directories) {
        const struct json *entry = current_entry(directory, arena);
        const char *path = json_get_string(entry, "folder");
        int64_t age_ms = age_ms_of(directory), failed_runs = count_in(entry, "failedRuns");
        int64_t overdue_after_s = count_in(entry, "overdueAfterSeconds");
        JSON_FOREACH (fault, json_member(entry, "faults"))
            report_fault(path, fault, failed_runs, arena, conditions);
        if (overdue_after_s && age_ms > overdue_after_s * 1000)
            condition_add_with_remedy(
                conditions, arena, CONDITION_PROBLEM, "Exports", "Overdue",
                arena_printf(arena, "no export to %s has ended for %s", path,
                             duration_human(age_ms).text),
                arena_printf(arena,
                             "see `systemctl status orlop-export.timer orlop-export.service`, and "
                             "start the timer again" OR_FORGET,
                             path));
        else if (overdue_after_s && is_dated_ahead(directory, overdue_after_s))
            condition_add_with_remedy(
                conditions, arena, CONDITION_PROBLEM, "Exports", "Overdue",
                arena_printf(
                    arena, "the last export to %s is dated in the future, so its age is not known",
                    path),
                "check the clock, and " RUN_AGAIN);
        json_append(
            exports,
            json_build(arena,
                       "{folder: %s, running: %d, ageSeconds: %ld, overdueAfterSeconds: %ld, "
                       "failedRuns: %ld, exportedClaims: %ld, unprotectedClaims: %ld}",
                       path, json_get_bool(entry, "running"), age_ms / 1000, overdue_after_s,
                       failed_runs, count_in(entry, "exportedClaims"),
                       count_in(entry, "unprotectedClaims")));
    }
    return exports;
}
