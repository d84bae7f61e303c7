#include "host/proc_fd.h"

#include <limits.h>
#include <unistd.h>

#include "base/file.h"
#include "base/str.h"

int proc_fd_reopen(int fd, int flags)
{
    auto_free char *link = xprintf("/proc/self/fd/%d", fd);
    return open(link, flags | O_CLOEXEC);
}

const char *proc_fd_path(struct arena *arena, int fd)
{
    char path[PATH_MAX];
    ssize_t length = readlink(arena_printf(arena, "/proc/self/fd/%d", fd), path, sizeof path);
    return length < 0 ? NULL : arena_strndup(arena, path, (size_t)length);
}

int proc_fd_mount_id(int fd)
{
    static const char label[] = "\nmnt_id:";
    auto_free char *path = xprintf("/proc/self/fdinfo/%d", fd);
    auto_buf struct buf info = {0};
    struct err ignored;
    int r = file_read(AT_FDCWD, path, 1 << 20, &info, &ignored);
    if (r < 0)
        return r;
    const char *line = strstr(buf_text(&info), label);
    return line ? (int)strtol(line + strlen(label), NULL, 10) : -ENODATA;
}
