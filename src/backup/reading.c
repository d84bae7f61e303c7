#include "backup/reading.h"

#include <fcntl.h>
#include <sys/param.h>
#include <unistd.h>

#include "backup/loan.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/str.h"
#include "restic/chunks.h"
#include "restic/target/pace.h"

#define STAMPS "stamps"

// A volume that has changed within the first is watched for the second before it is read in place.
enum { LATELY_MS = 10 * 1000, WATCH_MS = 1000 };

struct reading {
    struct session *session;
    struct member *members;
    size_t count;
    bool is_in_place;
    bool may_erase_kept;
    bool never_pauses; // by the class of every member
    bool takes_any;    // every member has opted into best-effort
    bool has_changed;  // while it was read in place
};

#define MEMBERS_FOREACH(member, reading)                                                           \
    for (struct member *member = (reading)->members; /* NOLINT(bugprone-macro-parentheses) */      \
         (member) < (reading)->members + (reading)->count; (member)++)

static const char *stamps_name(struct session *session, const struct json *claim)
{
    return str_join(&session->arena, STAMPS "/", session->boot, "_",
                    json_get_string(claim, "volume"), NULL);
}

void members_drop_old_stamps(struct session *session)
{
    auto_arena struct arena arena = {0};
    const char **names = NULL;
    struct err ignored;
    if (!session->backup_fd)
        return;
    mkdirat(session->backup_fd, STAMPS, 0700);
    for (dir_list(session->backup_fd, STAMPS, &arena, &names, &ignored); names && *names; names++) {
        const char *volume = str_after(str_after(*names, session->boot), "_");
        bool is_wanted = false;
        JSON_FOREACH (claim, volume ? json_member(session->plan, "claims") : NULL)
            is_wanted |= str_eq(volume, json_get_string(claim, "volume"));
        if (!is_wanted)
            unlinkat(session->backup_fd, str_join(&arena, STAMPS "/", *names, NULL), 0);
    }
}

// Notes whether any member differs from its last survey.
static int survey_all(struct reading *reading, struct err *err)
{
    reading->has_changed = false;
    pace_begin_phase("scanning", 0);
    MEMBERS_FOREACH (member, reading) {
        const struct digest before = member->source.survey.fingerprint;
        if (volume_source_survey(&member->source, &reading->session->repository, err) < 0)
            return err_code(err);
        reading->has_changed |= !digest_equal(&before, &member->source.survey.fingerprint);
    }
    return 0;
}

// From then on, any write shows in the next survey. A busy volume is found out before much is sent.
static int await_quiet(struct reading *reading, struct err *err)
{
    int64_t newest_ns = 0;
    MEMBERS_FOREACH (member, reading)
        newest_ns = MAX(newest_ns, member->source.survey.newest_change_ns);
    bool is_watched = !reading->takes_any && clock_wall_ns() - newest_ns < LATELY_MS * NS_PER_MS;
    reading->has_changed = false;
    if (pace_sleep(MAX(stamp_granularity_ns(newest_ns) / NS_PER_MS, is_watched ? WATCH_MS : 0),
                   err) < 0)
        return err_code(err);
    return is_watched ? survey_all(reading, err) : 0;
}

static int save_all(struct reading *reading, struct err *err)
{
    struct session *session = reading->session;
    int64_t bytes = 0;
    MEMBERS_FOREACH (member, reading)
        bytes += member->source.survey.apparent_bytes;
    pace_begin_phase("saving", bytes);
    MEMBERS_FOREACH (member, reading) {
        struct volume_source *source = &member->source;
        const struct json *description = json_member(member->claim, "description");
        auto_buf struct buf text = {0};
        json_write_pretty(&text, description);
        source->stamps.pool_returned_ms = json_get_int(member->claim, "poolReturnedMs", 0);
        // Nothing says when a copy that paused nothing read each file.
        if (session->backup_fd && (reading->is_in_place || !reading->never_pauses))
            file_stamps_open(&source->stamps, session->backup_fd,
                             stamps_name(session, member->claim));
        int r = volume_source_save(
            source, &session->repository, json_get_string(description, "claim.namespace"),
            json_get_string(description, "claim.name"), text.data, &member->tree, err);
        file_stamps_close(&source->stamps,
                          (uint64_t)(source->survey.footprint.inodes +
                                     source->survey.footprint.bytes / CHUNK_BYTES));
        if (r < 0)
            return reading->count > 1 && !session->repository.writer.failure.code
                       ? err_wrap(err, "%s", json_get_string(member->claim, "claim"))
                       : r;
    }
    return 0;
}

static int read_lent(struct reading *reading, struct err *err)
{
    if (survey_all(reading, err) < 0)
        return err_code(err);
    reading->has_changed = false;
    if (!reading->is_in_place)
        return save_all(reading, err);
    if (await_quiet(reading, err) < 0)
        return err_code(err);
    return reading->has_changed         ? 0
           : save_all(reading, err) < 0 ? err_code(err)
                                        : survey_all(reading, err);
}

static struct json *loan_params(const struct reading *reading)
{
    struct arena *arena = &reading->session->arena;
    struct json *ids = json_new(arena, JSON_ARRAY);
    const char *max_pause = NULL;
    MEMBERS_FOREACH (member, reading) {
        json_append(ids, json_copy(arena, json_member(member->claim, "volume")));
        max_pause = str_or(max_pause, json_get_string(member->claim, "maxPause"));
    }
    return json_build(
        arena,
        "{volumes: %p, inPlace: %d, eraseOthers: %d, parameters: {consistency: %s, maxPause: %s}}",
        ids, reading->is_in_place, reading->may_erase_kept,
        reading->never_pauses ? "best-effort" : NULL, max_pause);
}

// Returns 1 once all have come. file_stamps.h says why the filesystems are flushed.
static int receive_all(struct reading *reading, struct loan *loan, int64_t started_ns,
                       int64_t started_ms, struct err *err)
{
    MEMBERS_FOREACH (member, reading) {
        struct volume_source *source = &member->source;
        int fds[FD_PASSING_MOST], r = loan_receive(loan, fds, NULL, err);
        if (r <= 0)
            return r;
        source->fd = fds[0];
        source->stamps.live_fd = fds[1];
        if (reading->is_in_place && source->fd >= 0)
            syncfs(source->fd);
        // If the clock has gone back meanwhile, a new change could look old.
        int64_t step_ms =
            (clock_wall_ns() - started_ns) / NS_PER_MS - (clock_uptime_ms() - started_ms);
        source->stamps.trusted_before_ns = started_ns + MIN(step_ms, 0) * NS_PER_MS;
    }
    return 1;
}

// *ret_was_lent is false if the daemon refused.
static int borrow_and_read(struct reading *reading, bool *ret_was_lent, struct err *err)
{
    struct session *session = reading->session;
    MEMBERS_FOREACH (member, reading)
        member->source = (struct volume_source){
            .fd = -1,
            .is_block = json_get_bool(member->claim, "description.block"),
            .is_in_place = reading->is_in_place,
            .excluded = json_get_strings(&session->arena, member->claim, "exclude"),
            .stamps.live_fd = -1};
    pace_begin_phase("copying", 0);
    int64_t started_ns = clock_wall_ns(), started_ms = clock_uptime_ms();
    MEMBERS_FOREACH (member, reading) {
        // An older daemon has only the one pool.
        auto_close int pool_fd = open(str_or(json_get_string(member->claim, "poolPath"),
                                             json_get_string(session->plan, "stateDir")),
                                      O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        syncfs(pool_fd);
    }
    struct loan loan;
    *ret_was_lent = false;
    if (loan_begin(&loan, session, "volume.lend", loan_params(reading), err) < 0)
        return err_code(err);
    int r = receive_all(reading, &loan, started_ns, started_ms, err);
    *ret_was_lent = r > 0;
    if (r >= 0)
        r = r ? read_lent(reading, err) : err_set(err, -EIO, "the daemon lent no volume");
    MEMBERS_FOREACH (member, reading) {
        fd_close(&member->source.fd);
        fd_close(&member->source.stamps.live_fd);
        disk_table_free(&member->source.links);
    }
    return loan_end(&loan, r, &(struct json *){NULL}, err);
}

// A file that changed while it was read has the stamp of its earlier contents.
static void forget_stamps(const struct reading *reading)
{
    MEMBERS_FOREACH (member, reading)
        if (reading->session->backup_fd)
            unlinkat(reading->session->backup_fd, stamps_name(reading->session, member->claim), 0);
}

int members_read(struct session *session, struct member *members, size_t count,
                 const char **ret_consistency, struct err *err)
{
    struct reading reading = {session, members, count, .never_pauses = true, .takes_any = true};
    MEMBERS_FOREACH (member, &reading) {
        reading.never_pauses &= json_get_bool(member->claim, "neverPauses");
        reading.takes_any &= json_get_bool(member->claim, "bestEffort");
    }
    bool was_lent;
    int r = borrow_and_read(&reading, &was_lent, err);
    *ret_consistency = reading.never_pauses ? CONSISTENCY_NONE : CONSISTENCY_SNAPSHOT;
    if (was_lent || (r != -ENOSPC && r != -EAGAIN))
        return r;

    const struct err no_copy = *err;
    reading.is_in_place = true;
    if (borrow_and_read(&reading, &was_lent, err) < 0)
        return err_code(err);
    if (reading.has_changed)
        forget_stamps(&reading);
    if (!reading.has_changed || reading.takes_any) {
        *ret_consistency = reading.has_changed ? CONSISTENCY_NONE : CONSISTENCY_QUIET;
        return 0;
    }
    // Deleted items give way only when there is no other way to a backup.
    if (r == -ENOSPC && json_get_bool(session->plan, "hasKeptItems")) {
        reading.is_in_place = false;
        reading.may_erase_kept = true;
        r = borrow_and_read(&reading, &was_lent, err);
        if (was_lent || r != -ENOSPC)
            return r;
    }
    return err_set(
        err, -EAGAIN,
        "%.270s. Without a snapshot it was read in place, but changed meanwhile. Make a snapshot "
        "possible, stop its pods, or accept files from different moments: annotate %s with "
        "backup.orlop/consistency=best-effort",
        no_copy.msg, count > 1 ? "all the group's claims" : "the claim");
}
