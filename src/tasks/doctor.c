// Findings, and the checks of the daemon and of this machine.
#include "tasks/doctor.h"

#include <libgen.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/file.h"
#include "base/names.h"
#include "base/str.h"
#include "codec/quantity.h"
#include "host/block/encryption.h"
#include "host/block/mkfs.h"
#include "host/mount/filesystem.h"
#include "host/pause/pod_cgroup.h"
#include "host/remedy.h"
#include "store/store_marker.h"
#include "volume/backend/limit.h"

void doctor_find(struct doctor *doctor, enum condition_level level, const char *check,
                 const char *message, const char *remedy)
{
    if (level != CONDITION_OK && !remedy)
        remedy = "look up this state in the manual's health.md; `journalctl -u orlop` has more";
    json_append(doctor->findings,
                json_build(doctor->arena, "{check: %s, level: %s, message: %s, remedy: %s}", check,
                           condition_level_name(level), message, remedy));
}

// Whether a check that needs no daemon finds the same.
static bool has_own_check(const struct doctor *doctor, const struct json *status,
                          const struct json *condition)
{
    const char *type = json_get_string(condition, "type");
    if (str_eq(type, "DefaultClass"))
        return true;
    if (str_eq(type, "Limits"))
        return !json_get_bool(status, "store.limitsEnforced") && !doctor->config->default_pool &&
               str_eq(str_or(json_get_string(condition, "pool"), CONFIG_DEFAULT_POOL),
                      CONFIG_DEFAULT_POOL);
    return str_eq(type, "Configuration") && doctor->config_mistake &&
           str_after(json_get_string(condition, "message"), doctor->config_mistake);
}

// In a status, `message` ends in the remedy, so that it reads whole.
static const char *message_without_remedy(struct arena *arena, const struct json *condition)
{
    const char *message = str_or(json_get_string(condition, "message"), "");
    const char *ending = condition_text(arena, "", json_get_string(condition, "remedy"));
    return str_ends_with(message, ending)
               ? arena_strndup(arena, message, strlen(message) - strlen(ending))
               : message;
}

void doctor_check_daemon(struct doctor *doctor, const struct json *status, const char *why_not)
{
    if (doctor->config_mistake)
        doctor_find(doctor, status ? CONDITION_NOTICE : CONDITION_PROBLEM, "Configuration",
                    doctor->config_mistake, CONFIG_MISTAKE_REMEDY);
    if (!status) {
        doctor_find(
            doctor, CONDITION_PROBLEM, "Daemon", why_not,
            "as root, run `systemctl start orlop`, and if that fails, `journalctl -u orlop`");
        return;
    }
    doctor_find(
        doctor, CONDITION_OK, "Daemon",
        arena_printf(doctor->arena, "version %s is running", json_get_string(status, "version")),
        NULL);
    JSON_FOREACH (condition, json_member(status, "conditions")) {
        const char *type = json_get_string(condition, "type");
        const char *message = message_without_remedy(doctor->arena, condition);
        const char *remedy = json_get_string(condition, "remedy");
        const char *name = json_get_string(condition, "level");
        enum condition_level level = str_eq(name, "notice") ? CONDITION_NOTICE : CONDITION_PROBLEM;
        // Without the API server every other part waits too, and that is no fault of theirs.
        if (!remedy && !str_eq(json_get_string(status, "api.state"), "Connected") &&
            (str_eq(type, "API") || str_eq(json_get_string(condition, "reason"), "Waiting")))
            remedy = "mend the connection to the API server, as the findings below say";
        if (str_eq(name, "ok") || has_own_check(doctor, status, condition))
            continue;
        if (str_eq(type, "Space")) {
            doctor->daemon_told_of_space = true;
            doctor_find(doctor, level, "Space", message, remedy);
        } else {
            doctor_find(doctor, level, "Daemon",
                        arena_printf(doctor->arena, "%s: %s", type, message), remedy);
        }
    }
}

static void check_kernel(struct doctor *doctor)
{
    static const struct {
        const char *name;
        long number;
    } calls[] = {{"openat2", SYS_openat2}, {"mount_setattr", SYS_mount_setattr}};
    size_t before = doctor->findings->length;
    // With these arguments each fails, and only the way in which it does counts.
    for (size_t i = 0; i < ARRAY_LEN(calls); i++)
        if (syscall(calls[i].number, -1, NULL, 0, NULL, 0) < 0 && errno == ENOSYS)
            doctor_find(doctor, CONDITION_PROBLEM, "Kernel",
                        arena_printf(doctor->arena, "the system call %s is missing", calls[i].name),
                        "use Linux 5.14 or later");
    if (access(CGROUP_ROOT "/cgroup.controllers", F_OK) < 0)
        doctor_find(doctor, CONDITION_NOTICE, "Kernel",
                    "without cgroup v2, pods cannot be paused for snapshots of busy volumes",
                    "boot with systemd.unified_cgroup_hierarchy=1");
    if (access("/dev/loop-control", F_OK) < 0)
        doctor_find(doctor, CONDITION_NOTICE, "Kernel",
                    "without loop devices, image volumes cannot be mounted", "run `modprobe loop`");
    if (doctor->findings->length == before)
        doctor_find(doctor, CONDITION_OK, "Kernel",
                    "it has the mount calls, cgroup v2 and loop devices", NULL);
    struct err err;
    if (mkfs_check_installed("ext4", &err) < 0)
        doctor_find(doctor, CONDITION_NOTICE, "Programs",
                    "without mkfs.ext4, class orlop-image makes no volumes", "install e2fsprogs");
}

static void check_space(struct doctor *doctor, const struct statvfs *space)
{
    int64_t free_bytes = (int64_t)(space->f_bavail * space->f_frsize);
    int64_t reserve =
        config_share_bytes(&doctor->config->reserve, (int64_t)(space->f_blocks * space->f_frsize));
    if (!doctor->daemon_told_of_space && (free_bytes < reserve || free_bytes == 0))
        doctor_find(doctor, CONDITION_PROBLEM, "Space",
                    arena_printf(doctor->arena,
                                 "%s is free and the reserve is %s, so no volume can be made",
                                 quantity_human(free_bytes).text, quantity_human(reserve).text),
                    "free some space, or lower `reserve`");
    else if (space->f_files && space->f_favail < space->f_files / 100)
        doctor_find(doctor, CONDITION_PROBLEM, "Space", "less than 1% of the inodes are free",
                    "delete files, or grow the filesystem");
    else if (!doctor->daemon_told_of_space)
        doctor_find(doctor, CONDITION_OK, "Space",
                    arena_printf(doctor->arena, "%s is free, and the reserve is %s",
                                 quantity_human(free_bytes).text, quantity_human(reserve).text),
                    NULL);
}

// Before the first start, the store's place is judged by the nearest directory that exists.
static int open_nearest(struct arena *arena, const char *path)
{
    int fd;
    while ((fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0 && errno == ENOENT)
        path = dirname(arena_strdup(arena, path));
    return fd;
}

static bool warn_if_fleeting(struct doctor *doctor, const char *path, const char *type,
                             const char *remedy)
{
    if (!str_eq(type, "tmpfs") && !str_eq(type, "overlay"))
        return false;
    doctor_find(
        doctor, CONDITION_NOTICE, "Filesystem",
        arena_printf(doctor->arena, "%s is on %s, which may not outlive a boot", path, type),
        remedy);
    return true;
}

static void check_store(struct doctor *doctor)
{
    struct arena *arena = doctor->arena;
    const char *path = doctor->config->state_dir;
    struct err err;
    if (access(arena_printf(arena, "%s/store.json", path), F_OK) < 0 && errno == ENOENT &&
        (store_markers_check(doctor->marker_dirs, path, &err) < 0 ||
         store_marker_check(*doctor->marker_dirs, path, NULL, &err) < 0)) {
        doctor_find(doctor, CONDITION_PROBLEM, "Filesystem",
                    arena_printf(doctor->arena, "%s: %s", path, err.msg), NULL);
        return;
    }
    struct statvfs space;
    auto_close int fd = open_nearest(arena, path);
    if (fd < 0 || fstatvfs(fd, &space) < 0) {
        doctor_find(doctor, CONDITION_PROBLEM, "Filesystem",
                    arena_printf(doctor->arena, "%s: %s", path, strerror(errno)),
                    str_or(remedy_for(-errno), "run this as root, and check stateDir"));
        return;
    }
    const char *type = filesystem_type(fd);
    int r = space.f_flag & ST_RDONLY
                ? -EROFS
                : filesystem_check_writable(arena_printf(arena, "%s/store.json", path));
    if (r < 0)
        doctor_find(doctor, CONDITION_PROBLEM, "Filesystem",
                    arena_printf(doctor->arena, "%s %s", path,
                                 r == -EROFS ? "is read-only" : "has stopped after an error"),
                    remedy_for(r));
    else if (!warn_if_fleeting(doctor, path, type, "put stateDir on a disk"))
        doctor_find(doctor, CONDITION_OK, "Filesystem",
                    arena_printf(doctor->arena, "%s is on %s", path, type), NULL);

    // Many boxes stand in a locked room, so neither answer asks for a remedy.
    doctor_find(doctor, CONDITION_OK, "Encryption",
                directory_is_encrypted(fd)
                    ? "the store is encrypted, by dm-crypt"
                    : "the store is not on dm-crypt, so whoever takes the disk may read it; see "
                      "the manual's encryption.md",
                NULL);

    struct limits limits = {0};
    limits_probe(&limits, fd, type);
    // With another pool as the home of the classes, the daemon's own conditions tell.
    if (!limits.why_unenforced || !doctor->config->default_pool)
        doctor_find(doctor, limits.why_unenforced ? CONDITION_NOTICE : CONDITION_OK, "Quotas",
                    str_or(limits.unenforced_cause, "directory volumes are held to their sizes"),
                    limits.unenforced_remedy);
    check_space(doctor, &space);
}

// The daemon's conditions have the rest.
static void check_pools(struct doctor *doctor)
{
    const struct config_pools *pools = &doctor->config->pools;
    struct err err;
    for (const struct config_pool *pool = pools->each; pool < pools->each + pools->count; pool++) {
        auto_close int fd = open(pool->path, O_PATH | O_CLOEXEC);
        if (fd >= 0)
            doctor_find(doctor, CONDITION_OK, "Encryption",
                        arena_printf(doctor->arena, "pool %s is %s", pool->name,
                                     directory_is_encrypted(fd) ? "encrypted, by dm-crypt"
                                                                : "not on dm-crypt"),
                        NULL);
        if (fd >= 0)
            warn_if_fleeting(doctor, pool->path, filesystem_type(fd), "put the pool on a disk");
        if (pool->file_bytes && mkfs_check_installed("xfs", &err) < 0)
            doctor_find(doctor, CONDITION_NOTICE, "Programs",
                        arena_printf(doctor->arena,
                                     "without mkfs.xfs, pool %s cannot be made or grown",
                                     pool->name),
                        "install xfsprogs");
    }
}

void doctor_check_host(struct doctor *doctor)
{
    if (!doctor->config->hostpath)
        return;
    check_kernel(doctor);
    check_store(doctor);
    check_pools(doctor);
}
