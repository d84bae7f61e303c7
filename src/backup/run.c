#include "backup/run.h"

#include <sys/param.h>

#include "backup/moment.h"
#include "backup/reading.h"
#include "backup/schedule.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/map.h"
#include "base/str.h"
#include "codec/times.h"
#include "restic/index.h"
#include "restic/lock.h"
#include "restic/pack_writer.h"
#include "restic/target/pace.h"

// S3 lists this many in one request.
enum { PACKS_CHEAP_TO_LIST = 1000, MOST_SKEW_MS = 15 * 60 * 1000, SAVE_STATE_EVERY_MS = 30 * 1000 };

#define YEAR_2025_NS (INT64_C(1735689600) * NS_PER_SECOND)

// One claim of the plan.
struct task {
    const struct json *claim;
    struct json *state;
    bool is_wanted, is_done;
};

struct run {
    struct session *session;
    struct task *tasks;
    size_t count;
    struct json *items;
    int64_t clock_lead_ns; // what is added to this machine's time
};

static const char *text_of(const struct task *task, const char *key)
{
    return json_get_string(task->claim, key);
}

// Of a volume's id or of a claim; with NULL, the newest of all this store's.
static const struct backup *newest_of(const struct session *session, const char *name)
{
    CATALOG_FOREACH (backup, &session->catalog)
        if (backup->claim && str_eq(backup->store, session->store_id) &&
            (!name || str_eq(backup->volume, name) || str_eq(backup->claim, name)))
            return backup;
    return NULL;
}

// A wrong clock stops no backup. It is a problem, and while it lasts nothing is forgotten.
static void check_clock(struct run *run)
{
    struct session *session = run->session;
    const struct backup *newest = newest_of(session, NULL);
    int64_t now_ns = clock_wall_ns(), lead_ns = session->repository.target->clock_lead_ns;
    const char *doubt = NULL;
    if (llabs(lead_ns) > MOST_SKEW_MS * NS_PER_MS) {
        run->clock_lead_ns = lead_ns;
        doubt = str_join(&session->arena, "the backup server's says ",
                         time_format(now_ns + lead_ns).text, NULL);
    } else if (now_ns < YEAR_2025_NS) {
        doubt = "that is long past";
    } else if (newest && newest->time_ns - MOST_SKEW_MS * NS_PER_MS > now_ns) {
        doubt = str_join(&session->arena, "the last backup is dated ",
                         time_format(newest->time_ns).text, NULL);
    }
    session_note_error(
        session, session_state_of(session, session->state, "clock"),
        doubt ? arena_printf(&session->arena,
                             "this machine's clock says %s, but %s. Backups are "
                             "made, but none is forgotten; set the clock that is wrong",
                             time_format(now_ns).text, doubt)
              : NULL);
}

// A blob in a pack that has gone must be sent again. Where listing the packs is costly, only a
// check finds that out.
static int load_index(struct session *session, struct err *err)
{
    struct repository *repository = &session->repository;
    struct json *check = session_state_of(session, session->state, "check");
    auto_spool struct spool packs = {0};
    if (session_load_index(session, true, err) < 0)
        return err_code(err);
    if (repository->index.packs.count == 0 ||
        (repository->index.packs.count > PACKS_CHEAP_TO_LIST && !repository->target->directory_fd &&
         !json_get_bool(check, "damaged")))
        return 0;
    if (repository_list(repository, FILE_PACK, &packs, err) < 0)
        return err_code(err);
    index_compare_packs(repository, spool_from(&packs, 0));
    return 0;
}

static int prepare(struct run *run, struct err *err)
{
    struct session *session = run->session;
    struct repository *repository = &session->repository;
    if (lock_take(repository, LOCK_KIND_SHARED, err) < 0 ||
        catalog_read(&session->catalog, repository, err) < 0 || load_index(session, err) < 0 ||
        pack_writer_resume(repository, err) < 0)
        return err_code(err);
    struct json *check = session_state_of(session, session->state, "check");
    if ((repository->index.has_damaged_packs || index_damaged_file_count(repository) ||
         session->catalog.damaged.length) &&
        !json_get_bool(check, "damaged")) {
        json_set(check, "damaged", json_build(&session->arena, "true"));
        session_note_error(session, check,
                           "some of the repository's files are missing or damaged; run `orlop "
                           "backup check` to see which backups that harms");
    }
    size_t lost = session_drop_lost_backups(session);
    if (lost)
        log_warn("the repository no longer has the last backup of %zu of the claims; find out what "
                 "deletes files there",
                 lost);
    check_clock(run);
    members_drop_old_stamps(session);
    return 0;
}

static bool is_due(const struct session *session, const struct task *task)
{
    int64_t ms = schedule_ms_into_interval(&session->settings, session->store_id,
                                           clock_wall_ns() / NS_PER_MS);
    return !moment_is_within(task->state, session->boot, ms) ||
           !newest_of(session, text_of(task, "volume"));
}

// The claim that was tried longest ago comes first, so one that never fits into the time window
// cannot keep the others out.
static int compare_turns(const void *a, const void *b)
{
    const struct task *first = a, *second = b;
    int64_t turns[] = {json_get_int(first->state, "turn", 0),
                       json_get_int(second->state, "turn", 0)};
    return turns[0] != turns[1] ? turns[0] < turns[1] ? -1 : 1
                                : strcmp(text_of(first, "claim"), text_of(second, "claim"));
}

// Also drops from the state the volumes that have gone.
static void list_tasks(struct run *run, const struct json *wanted)
{
    struct session *session = run->session;
    const struct json *claims = json_member(session->plan, "claims");
    const struct json *known = json_member(session->state, "volumes");
    // What is known of the volumes of an absent pool counts again when that is back.
    struct json *volumes = known && json_member(session->plan, "absentPools")
                               ? json_copy(&session->arena, known)
                               : json_new(&session->arena, JSON_OBJECT);
    run->tasks = arena_alloc(&session->arena, (claims ? claims->length : 0) * sizeof *run->tasks);
    JSON_FOREACH (claim, claims) {
        const char *volume = json_get_string(claim, "volume");
        struct task *task = &run->tasks[run->count++];
        json_set(volumes, volume, json_copy(&session->arena, json_member(known, volume)));
        *task =
            (struct task){claim, session_state_of(session, volumes, volume), .is_wanted = !wanted};
        JSON_FOREACH (each, wanted)
            task->is_wanted |= str_eq(json_string(each), volume);
    }
    json_set(session->state, "volumes", volumes);
    qsort(run->tasks, run->count, sizeof *run->tasks, compare_turns);
}

static void add_item(struct run *run, const struct task *task, const char *result,
                     const struct backup *backup, const char *message)
{
    struct arena *arena = &run->session->arena;
    json_append(run->items,
                json_build(arena, "{claim: %s, volume: %s, result: %s, backup: %p, message: %s}",
                           text_of(task, "claim"), text_of(task, "volume"), result,
                           backup ? backup_describe(arena, backup) : NULL, message));
}

// A restore takes the claim's newest backup, which after an undelete is that of another volume. A
// backup with a doubtful date is never repeated, so that the doubt ends once the clock is right.
static bool repeats_last(const struct session *session, const struct member *members, size_t count,
                         const struct backup *shared)
{
    int64_t sequence = 0;
    for (const struct member *member = members; member < members + count; member++) {
        const struct backup *last = newest_of(session, json_get_string(member->claim, "claim"));
        if (!last || !str_eq(last->volume, json_get_string(member->claim, "volume")) ||
            !digest_equal(&last->tree, &member->tree) || last->gone_ns ||
            json_get(session->state, "clock.error") || last->members != shared->members ||
            (sequence && last->sequence != sequence) ||
            str_eq(last->consistency, CONSISTENCY_NONE) !=
                str_eq(shared->consistency, CONSISTENCY_NONE))
            return false;
        sequence = last->sequence;
    }
    return true;
}

// A failure here is the target's, and ends the run.
static int commit(struct run *run, const struct member *members, size_t count, struct backup shared,
                  struct err *err)
{
    struct session *session = run->session;
    const struct backup *newest = newest_of(session, NULL);
    shared.sequence = (newest ? newest->sequence : 0) + 1;
    if (lock_confirm(&session->repository, err) < 0)
        return err_code(err);
    for (const struct member *member = members; member < members + count; member++) {
        struct backup backup = shared;
        backup.claim = json_get_string(member->claim, "claim");
        backup.volume = json_get_string(member->claim, "volume");
        backup.tree = member->tree;
        backup.used_bytes = member->source.survey.footprint.bytes;
        backup.inodes = member->source.survey.footprint.inodes;
        if (catalog_add(&session->catalog, &session->repository, &backup, err) < 0)
            return err_code(err);
    }
    return 0;
}

static bool belongs_with(const struct task *task, const struct task *first)
{
    return task == first || (text_of(first, "group") && !text_of(task, "skip") &&
                             str_eq(text_of(task, "group"), text_of(first, "group")));
}

static void note_success(struct run *run, const struct task *task, const struct json *moment,
                         bool is_new)
{
    struct session *session = run->session;
    const struct backup *backup = newest_of(session, text_of(task, "volume"));
    JSON_FOREACH (each, moment)
        json_set(task->state, each->key, json_copy(&session->arena, each));
    if (backup) {
        json_set(task->state, "consistency",
                 json_build(&session->arena, "%s", backup->consistency));
        json_set(task->state, "sequence", json_build(&session->arena, "%ld", backup->sequence));
    }
    session_note_error(session, task->state, NULL);
    add_item(run, task, is_new ? "BackedUp" : "Unchanged", backup, NULL);
}

// Backs up the claim with its group. Fails only if the run cannot go on.
static int back_up(struct run *run, const struct task *first, struct err *err)
{
    struct session *session = run->session;
    struct repository *repository = &session->repository;
    struct arena *arena = &session->arena;
    auto_free struct member *members = xzalloc(sizeof *members);
    size_t count = 0;
    int64_t turn = json_get_int(session->state, "turn", 0) + 1;
    json_set(session->state, "turn", json_build(arena, "%ld", turn));
    for (struct task *task = run->tasks; task < run->tasks + run->count; task++) {
        if (!belongs_with(task, first))
            continue;
        members = xrealloc(members, (count + 1) * sizeof *members);
        members[count++] = (struct member){.claim = task->claim};
        task->is_done = true;
        json_set(task->state, "turn", json_build(arena, "%ld", turn));
    }
    struct json *moment = json_new(arena, JSON_OBJECT);
    moment_set(arena, moment, session->boot);
    // With a member in an absent pool, the others are backed up as an incomplete group.
    struct backup shared = {.time_ns = clock_wall_ns() + run->clock_lead_ns,
                            .store = session->store_id,
                            .node = json_get_string(session->plan, "nodeName"),
                            .members =
                                (int64_t)count + json_get_int(first->claim, "absentMembers", 0)};
    struct err failure;
    bool is_read = members_read(session, members, count, &shared.consistency, &failure) == 0;
    // Taking a volume back cuts an upload short. The index then claims blobs that no pack has, and
    // is loaded again for the other claims.
    bool has_lost_pack = repository->writer.failure.code == -ECANCELED;
    if (has_lost_pack)
        repository->writer.failure.code = 0;
    // If the run cannot go on, that is why the reading failed.
    if (lock_tend(repository, err) < 0 || pack_writer_flush(repository, err) < 0 ||
        (has_lost_pack && load_index(session, err) < 0))
        return err_code(err);
    bool is_new =
        is_read && !(session->is_scheduled && repeats_last(session, members, count, &shared));
    if (is_new && commit(run, members, count, shared, err) < 0)
        return err_code(err);
    for (const struct task *task = run->tasks; task < run->tasks + run->count; task++) {
        if (belongs_with(task, first) && is_read) {
            note_success(run, task, moment, is_new);
        } else if (belongs_with(task, first)) {
            session_note_error(session, task->state, failure.msg);
            add_item(run, task, "Failed", NULL, failure.msg);
        }
    }
    return 0;
}

// Marks the last backup of each claim that this node no longer has, so that a restore of everything
// does not bring back what was deleted on purpose. Nothing is forgotten for it.
static int mark_gone_claims(struct run *run, struct err *err)
{
    struct session *session = run->session;
    struct map seen = {0};
    auto_buf struct buf gone = {0};
    for (struct task *task = run->tasks; task < run->tasks + run->count; task++)
        map_put(&seen, text_of(task, "claim"), task);
    CATALOG_FOREACH (backup, &session->catalog)
        if (backup->claim && str_eq(backup->store, session->store_id) &&
            !map_put(&seen, backup->claim, backup) && !backup->gone_ns)
            buf_add(&gone, backup, sizeof *backup);
    map_free(&seen);
    for (size_t at = 0; at < gone.length; at += sizeof(struct backup)) {
        struct backup *backup = (struct backup *)(gone.data + at);
        backup->gone_ns = MAX(clock_wall_ns() + run->clock_lead_ns, backup->time_ns + NS_PER_MS);
        if (lock_confirm(&session->repository, err) < 0 ||
            catalog_add(&session->catalog, &session->repository, backup, err) < 0)
            return err_code(err);
    }
    return 0;
}

int backup_run(struct session *session, const struct json *wanted, struct json *items,
               struct err *err)
{
    struct run run = {.session = session, .items = items};
    struct json *moment = json_new(&session->arena, JSON_OBJECT);
    moment_set(&session->arena, moment, session->boot);
    if (prepare(&run, err) < 0)
        return err_code(err);
    list_tasks(&run, wanted);
    int64_t saved_ms = clock_steady_ms();
    for (const struct task *task = run.tasks; task < run.tasks + run.count; task++) {
        if (!task->is_wanted || task->is_done)
            continue;
        if (text_of(task, "skip"))
            add_item(&run, task, "Skipped", NULL, text_of(task, "skip"));
        else if ((!session->is_scheduled || is_due(session, task)) && back_up(&run, task, err) < 0)
            return err_code(err);
        if (clock_steady_ms() - saved_ms > SAVE_STATE_EVERY_MS) {
            session_save_state(session, err);
            saved_ms = clock_steady_ms();
        }
    }
    if (wanted)
        return 0;
    if (!json_get_bool(session->plan, "mayLackVolumes") && mark_gone_claims(&run, err) < 0)
        return err_code(err);
    json_set(session->state, "run", moment);
    return 0;
}
