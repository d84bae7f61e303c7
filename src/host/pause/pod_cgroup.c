#include "host/pause/pod_cgroup.h"

#include <dirent.h>
#include <unistd.h>

#include "base/file.h"
#include "base/str.h"
#include "host/mount/mount_table.h"

// Leaves room for a kubelet whose cgroupRoot is a few levels down.
enum { DEEPEST_POD = 6 };

static bool is_uid(const char *text)
{
    return *text && !text[strspn(text, "0123456789abcdefghijklmnopqrstuvwxyz-")];
}

const char *pod_uid_in_path(struct arena *arena, const char *path)
{
    // "*" is any one component, and "?" the UID.
    static const char *const patterns[][4] = {
        {"pods", "?", "volumes"},
        {"pods", "?", "volume-subpaths"},
        {"volumeDevices", "publish", "*", "?"},
        {"volumeDevices", "*", "dev", "?"},
    };
    const char **parts = arena_alloc(arena, (strlen(path) + 2) * sizeof *parts);
    char *rest = arena_strdup(arena, path);
    for (size_t count = 0; rest;)
        parts[count++] = strsep(&rest, "/");

    for (; *parts; parts++) {
        for (size_t i = 0; i < ARRAY_LEN(patterns); i++) {
            const char *uid = NULL;
            bool matches = true;
            for (size_t j = 0; matches && j < ARRAY_LEN(patterns[i]) && patterns[i][j]; j++) {
                const char *wanted = patterns[i][j];
                matches = parts[j] && (*wanted == '*' || str_eq(parts[j], wanted) ||
                                       (*wanted == '?' && is_uid(uid = parts[j])));
            }
            if (matches)
                return uid;
        }
    }
    return NULL;
}

struct pod_search {
    struct arena *arena;
    const char *cgroupfs_name;  // "pod1-2"
    const char *systemd_ending; // "-pod1_2.slice"
    int failure;                // an errno, if some directory could not be read
};

static const char *search_below(struct pod_search *search, const char *directory, int depth)
{
    DIR *dir = opendir(directory);
    if (!dir) {
        if (errno != ENOENT && errno != ENODEV)
            search->failure = errno;
        return NULL;
    }
    const char *found = NULL;
    for (struct dirent *entry; !found && (entry = readdir(dir));) {
        const char *name = entry->d_name;
        if (entry->d_type != DT_DIR || *name == '.')
            continue;
        auto_free char *path = xprintf("%s/%s", directory, name);
        // Not into other pods: a container may name its own cgroups as it likes.
        bool is_pod = str_after(name, "pod") || strstr(name, "-pod");
        if (str_eq(name, search->cgroupfs_name) || str_ends_with(name, search->systemd_ending))
            found = arena_strdup(search->arena, path);
        else if (!is_pod && depth < DEEPEST_POD)
            found = search_below(search, path, depth + 1);
    }
    closedir(dir);
    return found;
}

int pod_cgroup_find(struct arena *arena, const char *root, const char *uid, const char **ret_path,
                    struct err *err)
{
    if (access(arena_printf(arena, "%s/cgroup.controllers", root), F_OK) < 0)
        return err_set(err, -ENOTSUP,
                       "pods cannot be paused, since %s is not cgroup v2; boot the node with "
                       "systemd.unified_cgroup_hierarchy=1",
                       root);
    char *ending = arena_printf(arena, "-pod%s.slice", uid);
    for (char *dash = ending + 1; (dash = strchr(dash, '-'));)
        *dash = '_';
    struct pod_search search = {arena, arena_printf(arena, "pod%s", uid), ending, 0};
    *ret_path = search_below(&search, root, 1);
    if (!*ret_path && search.failure)
        return err_set(err, -search.failure, "look for the cgroup of pod %s: %s", uid,
                       strerror(search.failure));
    return *ret_path != NULL;
}

bool pod_cgroups_hold(const char *const *cgroups, pid_t pid)
{
    auto_free char *file = xprintf("/proc/%d/cgroup", pid);
    auto_buf struct buf text = {0};
    struct err err;
    int r = file_read(AT_FDCWD, file, 1 << 16, &text, &err);
    if (r < 0)
        return r == -ENOENT || r == -ESRCH;
    char *rest = text.data;
    for (const char *line; (line = strsep(&rest, "\n"));) {
        if (!str_after(line, "0::"))
            continue;
        auto_free char *path = xprintf(CGROUP_ROOT "%s", str_after(line, "0::"));
        for (const char *const *cgroup = cgroups; cgroup && *cgroup; cgroup++)
            if (path_is_within(path, *cgroup))
                return true;
    }
    return false;
}
