#include "daemon/rpc/host_health.h"

#include <sys/statvfs.h>

#include "base/file.h"
#include "base/str.h"
#include "config/config.h"
#include "host/mount/filesystem.h"
#include "host/remedy.h"
#include "net/listener.h"

// A volume takes three, and a change to a record one more.
enum { LEAST_FREE_INODES = 4 };
// XFS and btrfs refuse writes before their last block is taken.
enum { LEAST_FREE_BYTES = 256 * 1024 };

#define PROBLEM(...) condition_add_with_remedy(conditions, arena, CONDITION_PROBLEM, __VA_ARGS__)

static bool store_has_moved(const struct admin *admin)
{
    struct stat now;
    if (stat(admin->state_dir, &now) < 0)
        return errno == ENOENT || errno == ENOTDIR;
    return now.st_dev != admin->state_dir_at_start.st_dev ||
           now.st_ino != admin->state_dir_at_start.st_ino;
}

static void report_disk(const struct admin *admin, struct arena *arena, struct list *conditions)
{
    const char *path = admin->state_dir;
    if (store_has_moved(admin)) {
        PROBLEM("Disk", "Missing", arena_printf(arena, "the store is no longer at %s", path),
                "mount the data disk there, and restart Orlop");
        return;
    }
    int r = filesystem_check_writable(arena_printf(arena, "%s/store.json", path));
    if (r < 0)
        PROBLEM("Disk", r == -EROFS ? "ReadOnly" : "Failed",
                arena_printf(arena, "the filesystem of %s %s", path,
                             r == -EROFS ? "is read-only" : "has stopped after an error"),
                remedy_for(r));
    struct statvfs space;
    if (statvfs(path, &space) < 0)
        return;
    if (space.f_blocks && space.f_bavail * space.f_frsize < LEAST_FREE_BYTES)
        PROBLEM(
            "Disk", "Full",
            arena_printf(arena,
                         "the filesystem of %s is full, so pods cannot write to directory volumes",
                         path),
            "see `orlop df`, and free some space or grow the filesystem");
    if (space.f_files && space.f_favail < LEAST_FREE_INODES)
        PROBLEM("Disk", "NoInodes",
                arena_printf(arena, "the filesystem of %s has run out of inodes", path),
                "delete files, volumes or snapshots");
}

// The daemon runs on with what it read at its start, so a mistake would show at the next boot.
static void report_configuration(const struct admin *admin, struct arena *arena,
                                 struct list *conditions)
{
    auto_arena struct arena scratch = {0};
    struct config config;
    struct err err;
    struct stat file;
    // A pipe cannot be read again.
    if (stat(str_or(admin->config_file, CONFIG_DEFAULT_FILE), &file) == 0 && !S_ISREG(file.st_mode))
        return;
    int r = config_load(&scratch, admin->config_file, &config, &err);
    if (r < 0 && !remedy_for(r))
        condition_add_with_remedy(conditions, arena, CONDITION_NOTICE, "Configuration", "Invalid",
                                  err.msg, CONFIG_MISTAKE_REMEDY);
}

void host_health_report(const struct admin *admin, struct arena *arena, struct list *conditions)
{
    if (admin->volumes)
        report_disk(admin, arena, conditions);
    report_configuration(admin, arena, conditions);
    auto_close int probe = open("/", O_PATH | O_CLOEXEC);
    int code = probe < 0 ? -errno : 0;
    if (code == -EMFILE || code == -ENFILE)
        PROBLEM("Descriptors", "Exhausted", "no file can be opened", remedy_for(code));
    if (listeners_problem())
        PROBLEM("Sockets", "NotListening", listeners_problem(), NULL);
}
