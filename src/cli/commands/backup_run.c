// orlop backup run, by hand or as the daemon's child
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "backup/maintenance.h"
#include "backup/moment.h"
#include "backup/run.h"
#include "backup/schedule.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/str.h"
#include "cli/backup_options.h"
#include "cli/table.h"
#include "restic/target/pace.h"

static void show(const struct json *result, struct arena *arena)
{
    struct table table = {.arena = arena};
    const struct json *forgotten = json_member(result, "forgotten");
    table_add(&table, "CLAIM", "RESULT", "BACKUP", "SIZE", "READ AS", "MESSAGE");
    JSON_FOREACH (item, json_member(result, "items"))
        table_add(&table, json_get_string(item, "claim"), json_get_string(item, "result"),
                  backup_short_id(arena, item, "backup.id"),
                  backup_size_at(arena, item, "backup.usedBytes"),
                  json_get_string(item, "backup.consistency"), json_get_string(item, "message"));
    table_print(&table);
    printf("Sent %s. Old backups forgotten: %zu.\n",
           backup_size_at(arena, result, "traffic.sentBytes"), forgotten ? forgotten->length : 0);
}

static void show_in_log(const struct json *result, struct arena *arena)
{
    JSON_FOREACH (item, json_member(result, "items")) {
        const char *claim = json_get_string(item, "claim"),
                   *outcome = json_get_string(item, "result");
        if (str_eq(outcome, "Failed"))
            log_error("back up %s: %s", claim, json_get_string(item, "message"));
        else if (str_eq(outcome, "BackedUp"))
            log_info("backed up %s as %s", claim, backup_short_id(arena, item, "backup.id"));
    }
    log_info("the backup sent %s in %ld requests",
             backup_size_at(arena, result, "traffic.sentBytes"),
             (long)json_get_int(result, "traffic.requests", 0));
}

// *ret is NULL for all claims.
static int choose_volumes(const struct invocation *invocation, struct session *session,
                          struct json **ret, struct err *err)
{
    const char *const *names = command_operands(invocation);
    const char *namespace = flag_value(invocation, "namespace");
    *ret = *names || namespace ? json_new(&session->arena, JSON_ARRAY) : NULL;
    for (; *names || namespace; names += *names != NULL, namespace = NULL) {
        size_t before = (*ret)->length;
        JSON_FOREACH (claim, json_member(session->plan, "claims")) {
            const char *key = json_get_string(claim, "claim");
            if (namespace ? str_after(str_after(key, namespace), "/") != NULL : str_eq(key, *names))
                json_append(*ret, json_copy(&session->arena, json_member(claim, "volume")));
        }
        if ((*ret)->length == before)
            return err_set(
                err, -ENOENT, "this node has no claim %s%.300s; %s",
                namespace ? "in namespace " : "", str_or(namespace, *names),
                str_or(remote_absence(session->plan, &session->arena), "see `orlop volume list`"));
    }
    return 0;
}

// The daemon's child gives way to pods, is killed before them if memory runs out, and ends with the
// daemon and with the time window. False outside that.
static bool step_back(const struct session *session)
{
    enum { NICENESS = 10 };
    int64_t left_ms = schedule_ms_left_in_window(&session->settings, clock_wall_ns() / NS_PER_MS);
    auto_close int fd = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    file_write_all(fd, "1000", strlen("1000"));
    setpriority(PRIO_PROCESS, 0, NICENESS);
    prctl(PR_SET_PDEATHSIG, SIGHUP);
    prctl(PR_SET_NAME, "orlop-backup");
    pace.deadline_ms = left_ms == INT64_MAX ? 0 : clock_uptime_ms() + left_ms;
    return left_ms > 0;
}

// Half an interval's slack keeps a weekly check from slipping by a day each time.
static bool is_due(const struct session *session, const char *part)
{
    const struct backup_settings *settings = &session->settings;
    const struct json *last = json_member(session->state, part);
    return json_member(last, "error") || json_get_bool(session->state, "check.damaged") ||
           !moment_is_within(last, session->boot,
                             settings->check_interval_ms - settings->interval_ms / 2);
}

// Their failures are in the state, and wait for the next interval.
static void maintain(struct session *session, struct json *result)
{
    struct err err;
    if (is_due(session, "prune") && maintenance_prune(session, NULL, result, &err) < 0)
        log_warn("prune: %s", err.msg);
    if (is_due(session, "check") &&
        maintenance_check(session, session->settings.check_percent, result, &err) < 0)
        log_warn("check: %s", err.msg);
}

static int count_failures(const struct session *session, const struct json *items, struct err *err)
{
    size_t failed = 0;
    JSON_FOREACH (item, items)
        failed += str_eq(json_get_string(item, "result"), "Failed");
    if (failed)
        return err_set(err, -EIO, "%zu of the claims could not be backed up", failed);
    const char *doubt = json_get_string(session->state, "clock.error");
    return doubt && !session->is_scheduled ? err_set(err, -EIO, "%s", doubt) : 0;
}

static int back_up(const struct invocation *invocation, struct session *session,
                   struct json *result, struct err *err)
{
    struct json *wanted = NULL, *plan;
    int r = session_begin(session, SESSION_WRITES, err);
    if (r > 0)
        log_info("made a new repository at %s", session->settings.repository);
    // Claims may have come and gone while it waited for its turn.
    if (r >= 0 && (r = remote_call(session->socket, "backup.plan",
                                   json_build(&session->arena, "{claims: true}"), &session->arena,
                                   &plan, err)) == 0)
        session->plan = plan;
    if (r == 0 && choose_volumes(invocation, session, &wanted, err) < 0)
        return err_code(err);
    bool was_done_before =
        moment_is_within(json_member(session->state, "maintained"), session->boot,
                         schedule_ms_into_interval(&session->settings, session->store_id,
                                                   clock_wall_ns() / NS_PER_MS));
    if (r == 0)
        r = backup_run(session, wanted, json_member(result, "items"), err);
    if (!is_interruption(r))
        session_note_error(session, session_state_of(session, session->state, "run"),
                           r < 0 ? err->msg : NULL);
    // A full target has room again once it is pruned.
    if (r == -ENOSPC && session->is_scheduled && session->repository.lock.is_held)
        maintenance_prune(session, NULL, result, &(struct err){0});
    if (r < 0 || maintenance_forget(session, result, err) < 0)
        return err_code(err);
    if (session->is_scheduled && !was_done_before) {
        session_save_state(session, err);
        maintain(session, result);
        moment_set(&session->arena, session_state_of(session, session->state, "maintained"),
                   session->boot);
    }
    const char *absence = remote_absence(session->plan, &session->arena);
    r = count_failures(session, json_member(result, "items"), err);
    return r == 0 && absence && !wanted && !session->is_scheduled
               ? err_set(err, -ENOMEDIUM, "%s", absence)
               : r;
}

static enum exit_status run(const struct invocation *invocation)
{
    auto_session struct session session = {0};
    if ((*command_operands(invocation) != NULL) + (flag_value(invocation, "namespace") != NULL) +
            (flag_value(invocation, "all") || flag_value(invocation, "scheduled")) !=
        1)
        return command_fail(EXIT_USAGE,
                            "give claims, --namespace or --all; see `orlop backup run --help`");
    enum exit_status status = backup_prepare(invocation, true, &session);
    if (status != EXIT_DONE)
        return flag_value(invocation, "scheduled") ? EXIT_USAGE : status;
    struct err err;
    if (choose_volumes(invocation, &session, &(struct json *){NULL}, &err) < 0)
        return command_fail(EXIT_FAILED, "%s", err.msg);
    if (session.is_scheduled && !step_back(&session))
        return backup_conclude(invocation, &session,
                               session_begin(&session, SESSION_NOTES_START, &err), &err, NULL,
                               show);
    struct json *result = json_build(&session.arena, "{items: []}");
    int r = back_up(invocation, &session, result, &err);
    return backup_conclude(invocation, &session, r, &err,
                           r < 0 && !json_first(json_member(result, "items")) ? NULL : result,
                           session.is_scheduled ? show_in_log : show);
}

const struct command backup_run_command = {
    .name = "backup run",
    .summary = "back up claims now",
    .description =
        "Backs up the claims from fresh snapshots, each with its group, and then forgets the\n"
        "backups that the retention no longer keeps. It sends only what the repository lacks, and\n"
        "goes on where an interrupted run stopped. It needs no API server.",
    .flags =
        (const struct flag[]){{"all", 0, NULL, "every claim on this node"},
                              {"namespace", 'n', "NAME", "the claims of this namespace"},
                              {"scheduled", 0, NULL, "as the daemon runs it: only what is due"},
                              REPOSITORY_FLAGS,
                              {0}},
    .run = run,
    .operands = "[NAMESPACE/CLAIM...]",
    .most_operands = UINT_MAX,
};
