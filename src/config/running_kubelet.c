// Every kubelet serves DIR/pod-resources/kubelet.sock. It binds that socket under a random name in
// the same directory, and /proc/net/unix goes on showing that name.
#include "config/running_kubelet.h"

#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/str.h"

#define SOCKET_DIRECTORY "/pod-resources"

static bool is_trusted_owner(const struct stat *status)
{
    return status->st_uid == 0 || status->st_uid == geteuid();
}

static bool is_closed_to_others(const char *path)
{
    struct stat link, target;
    return lstat(path, &link) == 0 && is_trusted_owner(&link) && stat(path, &target) == 0 &&
           is_trusted_owner(&target) && !(target.st_mode & S_IWOTH) &&
           (!(target.st_mode & S_IWGRP) || target.st_gid == 0);
}

// Any user can bind a socket of such a name, and must not draw Orlop's sockets to their directory.
static bool is_kubelets(const char *root, const char *directory)
{
    auto_free char *path = xprintf("%s%s" SOCKET_DIRECTORY "/kubelet.sock", root, directory);
    struct stat status;
    if (lstat(path, &status) < 0 || !S_ISSOCK(status.st_mode))
        return false;
    for (char *slash; (slash = strrchr(path, '/')) && slash > path + strlen(root);) {
        *slash = '\0';
        if (!is_closed_to_others(path))
            return false;
    }
    return true;
}

// Cuts a line of the table down to the directory, or returns NULL.
static const char *directory_in(char *line)
{
    char *path = strstr(line, " /");
    if (!path)
        return NULL;
    *strrchr(++path, '/') = '\0';
    if (!str_ends_with(path, SOCKET_DIRECTORY))
        return NULL;
    *strrchr(path, '/') = '\0';
    return str_or(path, NULL);
}

const char *config_running_kubelet_dir(struct arena *arena, const char *root, const char *preferred)
{
    auto_free char *table_path = xprintf("%s/proc/net/unix", root);
    FILE *table = fopen(table_path, "re");
    if (!table)
        return NULL;
    const char *found = NULL;
    char line[256]; // a socket's path has at most 108 bytes
    while (fgets(line, sizeof line, table)) {
        const char *directory = directory_in(line);
        if (directory && (!found || str_eq(directory, preferred)) && is_kubelets(root, directory))
            found = arena_strdup(arena, directory);
    }
    fclose(table);
    return found;
}
