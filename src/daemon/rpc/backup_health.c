#include "daemon/rpc/backup_health.h"

#include <sys/param.h>

#include "backup/moment.h"
#include "base/clock.h"
#include "base/str.h"
#include "codec/times.h"
#include "daemon/backup_scheduler.h"
#include "daemon/rpc/backup_plan.h"

#define RUN_NOW "`orlop backup run --all` tries again at once"

enum { MOST_NAMED = 3 };

// The claims of which one thing is true.
struct finding {
    size_t count;
    const char *names;
};

struct health {
    const struct backup_scheduler *scheduler;
    const struct json *state;
    struct arena *arena;
    struct list *conditions;
    int64_t configured_ms; // for how long backups have been asked for
    struct finding failed, mistaken, overdue, pending, best_effort, protected;
};

static void report(const struct health *health, enum condition_level level, const char *reason,
                   const char *message, const char *remedy)
{
    if (message)
        condition_add_with_remedy(health->conditions, health->arena, level, "Backups", reason,
                                  message, remedy);
}

// True for the first few.
static bool add(const struct health *health, struct finding *finding, const char *claim)
{
    if (finding->count++ >= MOST_NAMED)
        return false;
    finding->names =
        finding->names ? str_join(health->arena, finding->names, ", ", claim, NULL) : claim;
    return true;
}

static const char *describe(const struct health *health, const char *what,
                            const struct finding *finding)
{
    if (finding->count == 0)
        return NULL;
    return arena_printf(health->arena,
                        finding->count > MOST_NAMED ? "%s: %s and %zu more" : "%s: %s", what,
                        finding->names, finding->count - MOST_NAMED);
}

// For how long a claim that has no backup has been waiting for one.
static int64_t waited_ms(const struct health *health, const struct json *claim)
{
    int64_t created_ns = 0;
    time_parse(json_get_string(claim, "createdAt"), &created_ns);
    int64_t age_ms = clock_wall_ns() / NS_PER_MS - created_ns / NS_PER_MS;
    return age_ms < 0 ? health->configured_ms : MIN(age_ms, health->configured_ms);
}

static struct json *judge_claim(struct health *health, const struct json *claim)
{
    struct arena *arena = health->arena;
    const char *name = json_get_string(claim, "claim"), *volume = json_get_string(claim, "volume");
    const char *mistake = json_get_string(claim, "mistake"), *verdict = "Protected";
    const struct json *last = json_member(json_member(health->state, "volumes"), volume);
    const char *error = json_get_string(last, "error");
    const char *consistency = json_get_string(last, "consistency");
    int64_t age_ms = moment_age_ms(last, health->scheduler->boot);
    if (mistake && add(health, &health->mistaken, name))
        report(health, CONDITION_NOTICE, "BadAnnotation",
               arena_printf(arena, "claim %s: %s", name, mistake),
               "correct it on the claim or its class");
    if (json_member(claim, "skip")) {
        verdict = "Skipped";
        error = NULL;
    } else if ((age_ms < 0 ? waited_ms(health, claim) : age_ms) >
               health->scheduler->settings.overdue_after_ms) {
        verdict = "Overdue";
        add(health, &health->overdue, name);
    } else if (age_ms < 0) {
        verdict = "Pending";
        add(health, &health->pending, name);
    } else {
        add(health, &health->protected, name);
        if (str_eq(consistency, "best-effort"))
            add(health, &health->best_effort, name);
    }
    if (error && add(health, &health->failed, name))
        report(health, CONDITION_PROBLEM, "ClaimFailed",
               arena_printf(arena, "the backup of %s failed: %s", name, error), RUN_NOW);
    return json_build(arena,
                      "{claim: %s, volume: %s, state: %s, lastBackupAt: %s, ageSeconds: %p, "
                      "consistency: %s, message: %s}",
                      name, volume, verdict, json_get_string(last, "at"),
                      age_ms < 0 ? NULL : json_build(arena, "%ld", age_ms / 1000), consistency,
                      str_or(error, json_get_string(claim, "skip")));
}

static const char *prefixed(const struct health *health, const char *prefix, const char *text)
{
    return text ? str_join(health->arena, prefix, text, NULL) : NULL;
}

static void report_repository(const struct health *health, int64_t check_age_ms)
{
    const struct json *state = health->state;
    const struct backup_settings *settings = &health->scheduler->settings;
    bool is_damaged = json_get_bool(state, "check.damaged"),
         is_locked = json_get_bool(state, "prune.locked");
    report(health, CONDITION_PROBLEM, "Failed",
           prefixed(health, "the last backup failed: ", json_get_string(state, "run.error")),
           RUN_NOW);
    report(health, CONDITION_PROBLEM, "Failed",
           prefixed(health, "the last scheduled backup ", health->scheduler->child_problem),
           "see `journalctl -u orlop`; " RUN_NOW);
    report(health, CONDITION_PROBLEM, "WrongClock", json_get_string(state, "clock.error"),
           "the next backup looks again, and " RUN_NOW);
    report(health, CONDITION_PROBLEM, is_damaged ? "Damaged" : "CheckFailed",
           prefixed(health, is_damaged ? "" : "the last check failed: ",
                    json_get_string(state, "check.error")),
           is_damaged ? NULL : "then run `orlop backup check`");
    report(health, is_locked ? CONDITION_NOTICE : CONDITION_PROBLEM, "PruneFailed",
           prefixed(health,
                    "old backups could not be removed: ", json_get_string(state, "prune.error")),
           "`orlop backup prune` tries again at once");
    if (health->protected.count && (check_age_ms < 0 ? health->configured_ms : check_age_ms) >
                                       2 * settings->check_interval_ms + settings->overdue_after_ms)
        report(health, CONDITION_PROBLEM, "CheckOverdue",
               "no check of the repository has ended in time",
               "run `orlop backup check`; if the window is too short for it, widen that or lower "
               "checkShare");
    if (json_get_bool(state, "appendOnly"))
        report(health, CONDITION_NOTICE, "AppendOnly",
               "the target allows no deletions, so every backup stays",
               "if that is meant, prune with restic where deleting is allowed");
    if (json_get_bool(state, "sameDisk"))
        report(health, CONDITION_NOTICE, "SameDisk",
               "the repository is on the store's filesystem, and would be lost with it",
               "use another disk, or a server");
}

struct json *backup_health_report(const struct admin *admin, struct arena *arena,
                                  struct list *conditions)
{
    const struct backup_scheduler *scheduler = admin->backups;
    if (!scheduler)
        return NULL;
    struct health health = {scheduler, json_parse_or_null(arena, scheduler->state_text), arena,
                            conditions, .configured_ms = clock_steady_ms() - scheduler->started_ms};
    health.configured_ms = MAX(health.configured_ms,
                               moment_age_ms(json_member(health.state, "since"), scheduler->boot));
    struct json *claims = json_new(arena, JSON_ARRAY), *unprotected = json_new(arena, JSON_ARRAY);
    JSON_FOREACH (claim, backup_claims(admin, false, arena)) {
        struct json *entry = judge_claim(&health, claim);
        json_append(claims, entry);
        if (!str_eq(json_get_string(entry, "state"), "Protected"))
            json_append(unprotected, json_copy(arena, json_member(entry, "claim")));
    }
    int64_t check_age_ms = moment_age_ms(json_member(health.state, "check"), scheduler->boot);
    report_repository(&health, check_age_ms);
    report(&health, CONDITION_PROBLEM, "Overdue",
           describe(&health,
                    str_join(arena, "no backup within ",
                             duration_human(scheduler->settings.overdue_after_ms).text, NULL),
                    &health.overdue),
           "check the clock, and that the window and the bandwidth allow for the data; " RUN_NOW);
    report(&health, CONDITION_NOTICE, "Pending",
           describe(&health, "not backed up yet", &health.pending),
           "wait for the next backup, or run `orlop backup run --all`");
    report(&health, CONDITION_NOTICE, "BestEffort",
           describe(&health, "the last backup may hold files from different moments",
                    &health.best_effort),
           NULL);
    report(&health, CONDITION_OK, "Protected", describe(&health, "backed up", &health.protected),
           NULL);
    struct json *result =
        json_build(arena, "{repository: %s, running: %d, checkAgeSeconds: %p}",
                   scheduler->settings.repository, scheduler->is_running,
                   check_age_ms < 0 ? NULL : json_build(arena, "%ld", check_age_ms / 1000));
    json_set(result, "claims", claims);
    json_set(result, "unprotected", unprotected);
    return result;
}
