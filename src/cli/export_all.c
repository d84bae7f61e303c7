// orlop snapshot export-all, which board/orlop-export.timer runs.
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/str.h"
#include "cli/export.h"
#include "cli/progress.h"
#include "cli/remote.h"
#include "codec/times.h"
#include "kube/name.h"

enum { DEFAULT_KEEP = 7 };

struct round {
    const char *socket, *folder;
    unsigned long keep;
    struct arena *arena;
    struct json *exports;
};

// As admin_newest_snapshot chooses.
static const struct json *newest_snapshot(const struct json *snapshots, const char *volume_id)
{
    const struct time_text now = time_format(clock_wall_ns());
    const struct json *newest[2] = {NULL, NULL};
    JSON_FOREACH (each, json_member(snapshots, "snapshots")) {
        if (!str_eq(json_get_string(each, "source.id"), volume_id))
            continue;
        const char *time = json_get_string(each, "createdAt");
        bool is_ahead = strcmp(time, now.text) > 0;
        if (is_ahead)
            command_fail(EXIT_DONE, "snapshot %s is dated %s; check the clock",
                         json_get_string(each, "id"), time);
        if (!newest[is_ahead] || strcmp(time, json_get_string(newest[is_ahead], "createdAt")) > 0)
            newest[is_ahead] = each;
    }
    return newest[0] ? newest[0] : newest[1];
}

// What a power cut left may be the very thing that keeps the next archive from fitting.
static int remove_drafts(const char *folder, struct arena *arena, struct err *err)
{
    const char **names;
    int r = dir_list(AT_FDCWD, folder, arena, &names, err);
    for (; r == 0 && *names; names++)
        if (str_after(*names, ".orlop-") && str_ends_with(*names, ".partial"))
            unlink(arena_printf(arena, "%s/%s", folder, *names));
    return r;
}

// Names sort by time. Only this volume's archives count, so that a claim which has been made anew
// never pushes out those of its old data. `current` stays whatever the clock has done.
static int prune(const struct round *round, const char *folder, const char *ending,
                 const char *current, struct err *err)
{
    const char **names;
    if (dir_list(AT_FDCWD, folder, round->arena, &names, err) < 0)
        return err_code(err);
    for (size_t i = strv_length(names), kept = 1; i-- > 0;) {
        const char *path = arena_printf(round->arena, "%s/%s", folder, names[i]);
        if (!str_ends_with(names[i], ending) || str_eq(path, current) || ++kept <= round->keep)
            continue;
        if (unlink(path) < 0)
            return err_sys(err, "remove %s", path);
        unlink(arena_printf(round->arena, "%s.sha256", path));
    }
    return 0;
}

static int export_one(struct round *round, const struct json *volume, const struct json *snapshot,
                      struct err *err)
{
    struct arena *arena = round->arena;
    const char *namespace = json_get_string(volume, "claim.namespace");
    const char *claim = json_get_string(volume, "claim.name");
    if (!namespace || !kube_is_label_name(namespace) || !kube_is_name(claim))
        return err_set(err, -EINVAL, "its claim has no valid name");
    const char *folder = arena_printf(arena, "%s/%s/%s", round->folder, namespace, claim);
    const char *ending = arena_printf(arena, "_%s.tar.gz", json_get_string(volume, "id"));
    // Without colons, which FAT lacks and tar takes for a host's name.
    const char *time = json_get_string(snapshot, "createdAt");
    const char *path =
        arena_printf(arena, "%s/%.13s%.2s%.3s%s", folder, time, time + 14, time + 17, ending);

    const char *id = json_get_string(snapshot, "id");
    bool is_new = access(path, F_OK) < 0;
    struct json *result;
    if (dir_make_all(folder, 0700, err) < 0 || remove_drafts(folder, arena, err) < 0 ||
        (is_new &&
         export_to_file(&(struct export_file){path, true}, round->socket, "snapshot.export",
                        json_build(arena, "{name: %s}", id), arena, &result, err) < 0))
        return err_code(err);
    json_append(round->exports, json_build(arena, "{claim: %p, snapshot: %s, path: %s, new: %d}",
                                           json_member(volume, "claim"), id, path, is_new));
    return prune(round, folder, ending, path, err);
}

static void show(const struct json *result, struct arena *arena)
{
    (void)arena;
    JSON_FOREACH (each, json_member(result, "exports"))
        printf("%s %s\n", json_get_bool(each, "new") ? "wrote  " : "present",
               json_get_string(each, "path"));
}

static enum exit_status export_all(const struct invocation *invocation)
{
    auto_arena struct arena arena = {0};
    struct round round = {.folder = command_operands(invocation)[0],
                          .keep = DEFAULT_KEEP,
                          .arena = &arena,
                          .exports = json_new(&arena, JSON_ARRAY)};
    struct err err;
    const char *keep = flag_value(invocation, "keep");
    if (keep && (keep[strspn(keep, "0123456789")] || !(round.keep = strtoul(keep, NULL, 10))))
        return command_fail(EXIT_USAGE, "--keep takes a whole number from 1 up");
    if (remote_socket(invocation, &arena, &round.socket, &err) < 0)
        return command_fail(EXIT_USAGE, "%s", err.msg);
    auto_close int folder_fd = open(round.folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder_fd < 0)
        return command_fail(EXIT_FAILED, "%s: %s; mount its disk, or make the folder", round.folder,
                            strerror(errno));
    if (flock(folder_fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)
        return command_fail(EXIT_FAILED, "another export to %s is running", round.folder);

    struct json *volumes, *snapshots;
    if (progress_call(round.socket, "volume.list", NULL, -1, &arena, &volumes, &err) < 0 ||
        progress_call(round.socket, "snapshot.list", NULL, -1, &arena, &snapshots, &err) < 0)
        return command_fail(EXIT_FAILED, "%s", err.msg);
    enum exit_status status = EXIT_DONE;
    JSON_FOREACH (volume, json_member(volumes, "volumes")) {
        const char *id = json_get_string(volume, "id");
        const struct json *snapshot = newest_snapshot(snapshots, id);
        if (progress_check_interrupt(&err) < 0)
            return EXIT_FAILED;
        if (snapshot && json_member(volume, "claim") &&
            export_one(&round, volume, snapshot, &err) < 0)
            status = command_fail(EXIT_FAILED, "volume %s: %s", id, err.msg);
    }
    remote_print(invocation, json_build(&arena, "{exports: %p}", round.exports), show);
    return status;
}

const struct command snapshot_export_all_command = {
    .name = "snapshot export-all",
    .summary = "export each claim's newest snapshot to a folder",
    .description = "Exports each claim's newest snapshot, with a checksum, into\n"
                   "FOLDER/NAMESPACE/CLAIM unless it is there, and deletes the oldest archives.\n"
                   "orlop-export.timer runs it daily.",
    .flags =
        (const struct flag[]){{"keep", 0, "COUNT", "archives to keep of each volume (default: 7)"},
                              REMOTE_FLAGS,
                              {0}},
    .run = export_all,
    .operands = "FOLDER",
    .fewest_operands = 1,
    .most_operands = 1,
};
