// orlop snapshot export-all, which board/orlop-export.timer runs.
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/file.h"
#include "base/list.h"
#include "base/str.h"
#include "cli/archive_directory.h"
#include "cli/commands/export.h"
#include "cli/progress.h"
#include "cli/remote.h"
#include "control/client.h"
#include "kube/name.h"
#include "model/names.h"
#include "model/timetable.h"

enum { DEFAULT_KEEP = 7 };

enum problem { FAILED, DAMAGED_ARCHIVE, NO_SNAPSHOT, PROBLEM_KINDS };
static const char *const problem_reasons[PROBLEM_KINDS] = {"Failed", "DamagedArchive",
                                                           "NoSnapshot"};

struct round {
    const char *socket, *directory;
    const char *const *skipped;
    unsigned long keep;
    int64_t overdue_after_ms; // negative leaves it as the daemon has it
    struct arena *arena;
    struct json *exports, *unprotected, *erased;
    struct list group_visits; // whose pruning waits for the rest of their groups
    struct {
        const char *first;
        unsigned count;
    } problems[PROBLEM_KINDS];
};

PRINTF(3, 4)
static void add_problem(struct round *round, enum problem problem, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    const char *message = arena_vprintf(round->arena, format, args);
    va_end(args);
    command_fail(EXIT_FAILED, "%s", message);
    if (round->problems[problem].count++ == 0)
        round->problems[problem].first = message;
}

// One volume's part of the round.
struct visit {
    struct round *round;
    struct archive_directory directory;
    const struct json **snapshots; // the volume's, newest first and NULL-terminated
    const char *claim_name;
    const char *current; // its newest archive, once that is whole and older ones may go
    struct list_link link;
};

static int newest_first(const void *a, const void *b)
{
    const struct json *one = *(const struct json *const *)a,
                      *other = *(const struct json *const *)b;
    int64_t of_one = json_get_int(one, "sequence", 0),
            of_other = json_get_int(other, "sequence", 0);
    if (of_one != of_other)
        return (of_one < of_other) - (of_one > of_other);
    // An older release's snapshots share a sequence.
    int by_time = strcmp(json_get_string(other, "createdAt"), json_get_string(one, "createdAt"));
    return by_time ? by_time : strcmp(json_get_string(other, "id"), json_get_string(one, "id"));
}

static const struct json **snapshots_of(const struct json *all, const char *volume_id,
                                        struct arena *arena)
{
    size_t count = 0;
    JSON_FOREACH (each, all)
        count += str_eq(json_get_string(each, "source.id"), volume_id);
    const struct json **own = arena_alloc(arena, (count + 1) * sizeof *own), **next = own;
    JSON_FOREACH (each, all)
        if (str_eq(json_get_string(each, "source.id"), volume_id))
            *next++ = each;
    qsort(own, count, sizeof *own, newest_first);
    return own;
}

// A claim that is scheduled with others is exported as of its group's newest snapshot, even if it
// has a later one of its own.
static const struct json **skip_to_group_snapshot(const struct json *volume,
                                                  const struct json **snapshots)
{
    const char *group =
        json_string(json_member(json_member(volume, "labels"), SCHEDULE_MEMBER_LABEL));
    auto_arena struct arena arena = {0};
    for (size_t i = 0; group && snapshots[i]; i++)
        if (scheduled_sequence(&arena, json_get_string(snapshots[i], "group.name"), group))
            return snapshots + i;
    return snapshots;
}

static const char *path_of(const struct visit *visit, const char *name)
{
    return str_join(visit->round->arena, visit->directory.path, "/", name, NULL);
}

static int write_archive(const struct visit *visit, const struct json *snapshot, const char *name,
                         struct err *err)
{
    struct arena *arena = visit->round->arena;
    const char *id = json_get_string(snapshot, "id");
    struct json *manifest;
    if (json_member(snapshot, "fault"))
        return err_set(err, -EUCLEAN, "snapshot %s: %s", id,
                       json_get_string(snapshot, "fault.message"));
    return export_to_file(&(struct export_file){path_of(visit, name), true}, visit->round->socket,
                          "snapshot.export", json_build(arena, "{name: %s}", id), arena, &manifest,
                          err);
}

// Writes a damaged archive again if its snapshot is still there. Returns whether it is whole now.
static bool repair(const struct visit *visit, const char *name)
{
    const struct json **snapshot = visit->snapshots;
    while (*snapshot && !str_eq(archive_directory_name_for(&visit->directory, *snapshot), name))
        snapshot++;
    struct err err;
    bool whole = *snapshot && write_archive(visit, *snapshot, name, &err) == 0;
    add_problem(visit->round, DAMAGED_ARCHIVE, "%s was found cut short or damaged, and %s",
                path_of(visit, name),
                whole ? "has been written again"
                : *snapshot
                    ? str_join(visit->round->arena, "cannot be written again: ", err.msg, NULL)
                    : "its snapshot is gone; move it out of that directory");
    return whole;
}

// Erases old archives. Only this volume's count, so that a re-created PVC never displaces the
// archives of its old volume. An archive is erased only if `keep` intact ones remain, `current`
// among them.
static int prune(struct visit *visit, const char *current, struct err *err)
{
    const char **names = json_get_strings(visit->round->arena, visit->directory.names, "");
    for (size_t i = strv_length(names), kept = 1; i-- > 0;) {
        if (!archive_directory_owns(&visit->directory, names[i]) || str_eq(names[i], current) ||
            access(path_of(visit, names[i]), F_OK) < 0)
            continue;
        bool is_kept = kept < visit->round->keep;
        int r = is_kept ? archive_verify(path_of(visit, names[i]), err)
                        : archive_directory_remove(&visit->directory, names[i], err);
        if (r < 0 && r != -EBADMSG)
            return r;
        if (!is_kept)
            json_append(visit->round->erased,
                        json_build(visit->round->arena, "%s", path_of(visit, names[i])));
        kept += is_kept && (r == 0 || repair(visit, names[i]));
    }
    return archive_directory_save(&visit->directory, err);
}

// Erases the archives that exceed --keep even without a new one. Returns whether it erased any.
static bool prune_surplus(struct visit *visit)
{
    const char *last = NULL;
    JSON_FOREACH (name, visit->directory.names)
        if (archive_directory_owns(&visit->directory, name->text))
            last = name->text;
    size_t erased_before = visit->round->erased->length;
    struct err ignored;
    if (last && archive_verify(path_of(visit, last), &ignored) == 0)
        prune(visit, last, &ignored);
    return visit->round->erased->length > erased_before;
}

// On ENOSPC, prunes and tries again, so that lowering --keep frees space on a full backup disk.
static int write_newest(struct visit *visit, const char *name, struct err *err)
{
    int r = write_archive(visit, visit->snapshots[0], name, err);
    return r == -ENOSPC && prune_surplus(visit)
               ? write_archive(visit, visit->snapshots[0], name, err)
               : r;
}

static const char *group_id_of(const struct visit *visit)
{
    return json_get_string(*visit->snapshots, "group.id");
}

// Returns whether the newest snapshot has a whole archive now.
static bool export_newest(struct visit *visit, const struct json *claim, const char *claim_name)
{
    struct round *round = visit->round;
    const struct json *snapshot = visit->snapshots[0];
    struct err err;
    if (archive_directory_open(&visit->directory, &err) < 0) {
        add_problem(round, FAILED, "PVC %s: %s", claim_name, err.msg);
        return false;
    }
    // If a newer snapshot was exported and then deleted, its archive is the only copy. Exporting
    // this older snapshot could get that archive pruned, so it stays the current one.
    const char *newer = archive_directory_newer_than(&visit->directory, snapshot);
    bool keeps_newer = newer && archive_verify(path_of(visit, newer), &err) == 0;
    const char *name =
        keeps_newer ? newer : archive_directory_name_for(&visit->directory, snapshot);
    const char *id = keeps_newer ? archive_snapshot_id(path_of(visit, newer), round->arena)
                                 : json_get_string(snapshot, "id");
    int found = keeps_newer ? 0 : archive_verify(path_of(visit, name), &err), r = found;
    if (found == -EBADMSG && !repair(visit, name))
        return false;
    if (found == -ENOENT)
        r = write_newest(visit, name, &err);
    bool whole = r == 0 || found == -EBADMSG;
    if (whole) {
        json_append(round->exports,
                    json_build(round->arena, "{claim: %p, snapshot: %s, path: %s, new: %d}", claim,
                               id, path_of(visit, name), found < 0));
        archive_directory_add(&visit->directory, name);
        r = keeps_newer
                ? 0
                : archive_directory_note_superseded(&visit->directory, visit->snapshots + 1, &err);
        visit->current = r == 0 ? name : NULL;
        if (r == 0 && !group_id_of(visit))
            r = prune(visit, name, &err);
    }
    if (r < 0)
        add_problem(round, FAILED, "PVC %s: %s", claim_name, err.msg);
    return whole;
}

static void export_volume(struct round *round, const struct json *volume,
                          const struct json *snapshots)
{
    struct arena *arena = round->arena;
    const struct json *claim = json_member(volume, "claim");
    const char *id = json_get_string(volume, "id"), *name = json_get_string(claim, "name");
    const char *namespace = json_get_string(claim, "namespace");
    const char *claim_name = kube_key(arena, namespace, name);
    if (!claim_name || strv_contains(round->skipped, claim_name) ||
        strv_contains(round->skipped, namespace))
        return;
    struct visit *visit = ARENA_NEW(arena, struct visit);
    *visit =
        (struct visit){round,
                       {arena, str_join(arena, round->directory, "/", claim_name, NULL), id, NULL},
                       skip_to_group_snapshot(volume, snapshots_of(snapshots, id, arena)),
                       .claim_name = claim_name};
    if (group_id_of(visit))
        list_append(&round->group_visits, &visit->link);
    // Nobody can take a snapshot of an orphan.
    if (!*visit->snapshots && json_get_bool(volume, "orphan"))
        return;
    if (!*visit->snapshots)
        add_problem(round, NO_SNAPSHOT, "PVC %s has no snapshot to export", claim_name);
    else if (!namespace || !kube_is_label_name(namespace) || !kube_is_name(name))
        add_problem(round, FAILED, "volume %s: its claim has no valid name", id);
    else if (export_newest(visit, claim, claim_name))
        return;
    json_append(round->unprotected, json_copy(arena, claim));
}

// If one member's export has failed, the others keep their older archives, which match its own.
static void prune_groups(struct round *round, bool knows_all)
{
    LIST_FOREACH (struct visit, visit, &round->group_visits) {
        bool is_whole = knows_all;
        LIST_FOREACH (struct visit, other, &round->group_visits)
            is_whole &= other->current || !str_eq(group_id_of(other), group_id_of(visit));
        struct err err;
        if (visit->current && (is_whole ? prune(visit, visit->current, &err)
                                        : archive_directory_save(&visit->directory, &err)) < 0)
            add_problem(round, FAILED, "PVC %s: %s", visit->claim_name, err.msg);
    }
}

static int export_volumes(struct round *round, struct err *err)
{
    struct arena *arena = round->arena;
    struct json *volumes, *snapshots;
    if (progress_call(round->socket, "volume.list", NULL, -1, arena, &volumes, err) < 0 ||
        progress_call(round->socket, "snapshot.list", json_build(arena, "{measure: true}"), -1,
                      arena, &snapshots, err) < 0)
        return err_code(err);
    const struct json *all = json_member(snapshots, "snapshots");
    if (json_first(all) && !json_member(json_first(all), "sequence"))
        return err_set(err, -EPROTO, "the daemon is older than this command; restart it");
    JSON_FOREACH (volume, json_member(volumes, "volumes")) {
        if (progress_check_interrupt(err) < 0)
            return err_code(err);
        export_volume(round, volume, all);
    }
    // A group may lack the members of an absent pool, and must then keep its older archives.
    if (remote_absence(volumes, arena))
        add_problem(round, FAILED, "%s", remote_absence(volumes, arena));
    prune_groups(round, !remote_absence(volumes, arena));
    return 0;
}

// The daemon identifies an export directory by this path. It does not use realpath, so that the
// result is the same whether or not the disk is mounted.
static const char *absolute_path(const char *path, struct arena *arena)
{
    auto_free char *here = *path == '/' ? NULL : getcwd(NULL, 0);
    auto_buf struct buf clean = {0};
    char *rest = str_join(arena, str_or(here, ""), "/", path, NULL);
    for (const char *part; (part = strsep(&rest, "/"));)
        if (*part && !str_eq(part, "."))
            buf_printf(&clean, "/%s", part);
    return arena_strdup(arena, str_or(clean.data, "/"));
}

static int report(const struct round *round, struct json *params, const int *descriptor,
                  struct err *err)
{
    struct arena *arena = round->arena;
    json_set(params, "folder", json_build(arena, "%s", absolute_path(round->directory, arena)));
    if (round->overdue_after_ms >= 0)
        json_set(params, "overdueAfterSeconds",
                 json_build(arena, "%ld",
                            round->overdue_after_ms / 1000 + (round->overdue_after_ms % 1000 > 0)));
    const struct control_request request = {.method = "export.report",
                                            .params = params,
                                            .silence_ms = REMOTE_SILENCE_MS,
                                            .descriptor = descriptor};
    struct json *result;
    return control_send(round->socket, &request, arena, &result, err);
}

// Tells the daemon that a run has started, and passes it one end of a pipe. Keep the returned end
// open until report_end: if it closes earlier, the daemon knows that the run died.
static int report_start(const struct round *round)
{
    int ends[2];
    struct err ignored;
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    report(round, json_build(round->arena, "{event: start}"), &ends[0], &ignored);
    close(ends[0]);
    return ends[1];
}

static enum exit_status report_end(const struct round *round)
{
    struct arena *arena = round->arena;
    struct json *faults = json_new(arena, JSON_ARRAY);
    for (int problem = 0; problem < PROBLEM_KINDS; problem++) {
        const char *message = round->problems[problem].first;
        unsigned count = round->problems[problem].count;
        if (count > 1)
            message = arena_printf(arena, "%s (and %u more like it)", message, count - 1);
        if (count)
            json_append(faults, json_build(arena, "{reason: %s, message: %s}",
                                           problem_reasons[problem], message));
    }
    struct err err;
    if (report(round,
               json_build(
                   arena, "{event: end, exportedClaims: %ld, unprotectedClaims: %ld, faults: %p}",
                   (int64_t)round->exports->length, (int64_t)round->unprotected->length, faults),
               NULL, &err) < 0 &&
        err.code != -ECONNREFUSED)
        command_fail(EXIT_DONE, "warning: the daemon has not recorded this run: %s", err.msg);
    return faults->first ? EXIT_FAILED : EXIT_DONE;
}

static void show(const struct json *result, struct arena *arena)
{
    (void)arena;
    JSON_FOREACH (each, json_member(result, "exports"))
        printf("%s %s\n", json_get_bool(each, "new") ? "wrote  " : "present",
               json_get_string(each, "path"));
    JSON_FOREACH (path, json_member(result, "erased"))
        printf("erased  %s\n", path->text);
    if (!json_first(json_member(result, "exports")) &&
        !json_first(json_member(result, "unprotected")))
        puts("This node has no PVC to export.");
}

static enum exit_status run_round(const struct invocation *invocation, struct round *round)
{
    auto_close int dir_fd = open(round->directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (dir_fd < 0) {
        add_problem(round, FAILED, "%s: %s; mount its disk, or make the directory",
                    round->directory, strerror(errno));
        return report_end(round);
    }
    if (flock(dir_fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)
        return command_fail(EXIT_FAILED, "another export to %s is running", round->directory);

    auto_close int running_fd = report_start(round);
    struct err err;
    bool finished = export_volumes(round, &err) == 0;
    if (!finished)
        add_problem(round, FAILED, "%s", err.msg);
    if (round->problems[NO_SNAPSHOT].count)
        command_fail(EXIT_FAILED, "give each PVC without a snapshot a schedule, or leave it out "
                                  "with --skip NAMESPACE/CLAIM");
    enum exit_status status = report_end(round);
    if (finished)
        remote_print(invocation,
                     json_build(round->arena, "{exports: %p, unprotected: %p, erased: %p}",
                                round->exports, round->unprotected, round->erased),
                     show);
    return status;
}

static enum exit_status export_all(const struct invocation *invocation)
{
    auto_arena struct arena arena = {0};
    struct round round = {.directory = command_operands(invocation)[0],
                          .skipped = flag_values(invocation, "skip"),
                          .keep = DEFAULT_KEEP,
                          .overdue_after_ms = -1,
                          .arena = &arena,
                          .exports = json_new(&arena, JSON_ARRAY),
                          .unprotected = json_new(&arena, JSON_ARRAY),
                          .erased = json_new(&arena, JSON_ARRAY)};
    struct err err;
    const char *keep = flag_value(invocation, "keep");
    if (keep && (keep[strspn(keep, "0123456789")] || !(round.keep = strtoul(keep, NULL, 10))))
        return command_fail(EXIT_USAGE, "--keep takes a whole number from 1 up");
    if (flag_duration(invocation, "overdue-after", &round.overdue_after_ms, &err) < 0 ||
        remote_socket(invocation, &arena, &round.socket, &err) < 0)
        return command_fail(EXIT_USAGE, "%s", err.msg);
    if (!flag_value(invocation, "forget"))
        return run_round(invocation, &round);
    if (report(&round, json_build(&arena, "{event: forget}"), NULL, &err) < 0)
        return command_fail(EXIT_FAILED, "%s", err.msg);
    puts(flag_value(invocation, "json")
             ? "{}"
             : "The directory is forgotten, and its archives are untouched. If orlop-export.timer\n"
               "exports to it, disable the timer or give it another directory.");
    return EXIT_DONE;
}

const struct command snapshot_export_all_command = {
    .name = "snapshot export-all",
    .summary = "export each claim's newest snapshot to a directory",
    .description =
        "Exports each claim's newest snapshot, with a checksum, into\n"
        "DIRECTORY/NAMESPACE/CLAIM unless it is there. It checks the archives that it keeps,\n"
        "and deletes the oldest. orlop-export.timer runs it daily.\n\n"
        "The exit status is 1 if a claim has no snapshot, an export fails or an archive is\n"
        "damaged. `orlop status` then shows a problem until a run succeeds.",
    .flags =
        (const struct flag[]){
            {"keep", 0, "COUNT", "archives to keep of each volume (default: 7)"},
            {"skip", 0, "NAME", "leave out a NAMESPACE or NAMESPACE/CLAIM; repeatable"},
            {"overdue-after", 0, "DURATION", "report a problem if no run follows within this time"},
            {"forget", 0, NULL, "export nothing, and drop DIRECTORY from `orlop status`"},
            REMOTE_FLAGS,
            {0}},
    .run = export_all,
    .operands = "DIRECTORY",
    .fewest_operands = 1,
    .most_operands = 1,
};
