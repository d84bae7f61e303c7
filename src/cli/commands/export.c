// orlop volume export, and orlop snapshot export.
#include "cli/commands/export.h"

#include <libgen.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/random.h"
#include "base/str.h"
#include "cli/remote.h"

static int write_checksum(int dir_fd, const char *name, const struct sha256 *digest,
                          struct err *err)
{
    auto_buf struct buf line = {0};
    buf_printf(&line, "%s  %s\n", sha256_hex(digest).text, name);
    auto_free char *sum_name = xprintf("%s.sha256", name);
    return file_replace(dir_fd, sum_name, line.data, line.length, err);
}

// The command compresses with zstd, and not the daemon: that spares the daemon's memory, and lets a
// second core help.
static bool wants_zstd(const struct json *params)
{
    return json_get_bool(params, "uncompressed");
}

int export_to_file(const struct export_file *file, const char *socket, const char *method,
                   const struct json *params, struct arena *arena, struct json **ret_result,
                   struct err *err)
{
    const char *name = basename(arena_strdup(arena, file->path));
    const char *directory = arena_printf(arena, "%s/.", dirname(arena_strdup(arena, file->path)));
    char unique[9];
    random_hex(unique, sizeof unique - 1);
    const char *draft = arena_printf(arena, ".orlop-%s.partial", unique);
    auto_close int dir_fd = dir_open(AT_FDCWD, directory, err);
    if (dir_fd < 0)
        return dir_fd;
    auto_close int fd = openat(dir_fd, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return err_sys(err, "write %s", file->path);

    auto_free struct sha256 *digest = sha256_new();
    const struct relay relay = {.fd = fd,
                                .digest = file->with_checksum ? digest : NULL,
                                .compresses = wants_zstd(params),
                                .is_flushed_afterwards = true};
    int r = relay_call(&relay, socket, method, params, arena, ret_result, err);
    // Block signals until the rename. fsync may take minutes, and a signal that ended the process
    // meanwhile would leave the partial file behind.
    sigset_t all, before;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &before);
    if (r == 0 && file->with_checksum)
        r = write_checksum(dir_fd, name, digest, err);
    if (r == 0 && (fsync(fd) < 0 || renameat(dir_fd, draft, dir_fd, name) < 0))
        r = err_sys(err, "write %s", file->path);
    if (r < 0)
        unlinkat(dir_fd, draft, 0);
    else
        r = dir_flush(dir_fd, err);
    sigprocmask(SIG_SETMASK, &before, NULL);
    return r;
}

// A device or a FIFO is written to. A file is replaced, and a link to one stays a link.
static int export_to(const char *path, const char *socket, const char *method,
                     const struct json *params, struct arena *arena, struct json **ret_result,
                     struct err *err)
{
    struct stat status;
    auto_free char *resolved = path ? realpath(path, NULL) : NULL;
    if (path && (stat(path, &status) < 0 || S_ISREG(status.st_mode)))
        return export_to_file(&(struct export_file){.path = str_or(resolved, path)}, socket, method,
                              params, arena, ret_result, err);
    auto_close int fd = path ? open(path, O_WRONLY | O_CLOEXEC) : dup(STDOUT_FILENO);
    if (fd < 0)
        return err_sys(err, "write %s", str_or(path, "the archive"));
    return relay_call(&(struct relay){.fd = fd, .compresses = wants_zstd(params)}, socket, method,
                      params, arena, ret_result, err);
}

static enum exit_status run_export(const struct invocation *invocation, const char *method)
{
    auto_arena struct arena arena = {0};
    struct err err;
    const char *socket, *path = flag_value(invocation, "output");
    if (str_eq(path, "-") || str_eq(path, "/dev/stdout"))
        path = NULL;
    if (remote_socket(invocation, &arena, &socket, &err) < 0)
        return command_fail(EXIT_USAGE, "%s", err.msg);
    if (!path && (isatty(STDOUT_FILENO) || flag_value(invocation, "json")))
        return command_fail(EXIT_USAGE, "the archive cannot go to a terminal, nor share standard "
                                        "output with --json; redirect it, or pass -o FILE");

    struct json *result,
        *params = json_build(&arena, "{name: %s, parameters: {consistency: %s, maxPause: %s}}",
                             command_operands(invocation)[0],
                             flag_value(invocation, "best-effort") ? "best-effort" : "crash",
                             flag_value(invocation, "max-pause"));
    if (flag_value(invocation, "zstd") || str_ends_with(path, ".zst") ||
        str_ends_with(path, ".tzst"))
        json_set(params, "uncompressed", json_build(&arena, "true"));
    if (export_to(path, socket, method, params, &arena, &result, &err) < 0)
        return command_fail(EXIT_FAILED, "%s", err.msg);
    if (flag_value(invocation, "json"))
        remote_print(invocation, result, NULL);
    return EXIT_DONE;
}

static enum exit_status export_volume(const struct invocation *invocation)
{
    return run_export(invocation, "volume.export");
}

static enum exit_status export_snapshot(const struct invocation *invocation)
{
    return run_export(invocation, "snapshot.export");
}

// `snapshot export` takes all of these flags but the first two.
static const struct flag flags[] = {
    {"max-pause", 0, "DURATION", "the longest that its pods may pause (default: 10s)"},
    {"best-effort", 0, NULL, "pause nothing, and give up consistency"},
    {"output", 'o', "FILE", "write this file, not standard output"},
    {"zstd", 0, NULL, "compress with zstd, as for a FILE that ends in .zst"},
    REMOTE_FLAGS,
    {0},
};

const struct command volume_export_command = {
    .name = "volume export",
    .summary = "write a volume as a tar archive",
    .description = "Writes a volume's files, as they were at one instant, as a tar.gz or tar.zst.\n"
                   "Its pods may run. VOLUME is an id or NAMESPACE/CLAIM. It needs no API server.",
    .flags = flags,
    .run = export_volume,
    .operands = "VOLUME",
    .fewest_operands = 1,
    .most_operands = 1,
};

const struct command snapshot_export_command = {
    .name = "snapshot export",
    .summary = "write a snapshot as a tar archive",
    .description = "Writes a snapshot's files as a tar.gz or tar.zst. SNAPSHOT is an id,\n"
                   "NAMESPACE/NAME, or a NAMESPACE/CLAIM for its newest. It needs no API server.",
    .flags = flags + 2,
    .run = export_snapshot,
    .operands = "SNAPSHOT",
    .fewest_operands = 1,
    .most_operands = 1,
};
