#include "net/unix_socket.h"

#include <libgen.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/file.h"

// Calls bind or connect. A path that is too long for sun_path is reached through /proc/self/fd and
// a descriptor of its directory.
static int with_address(int fd, const char *path, bool binding)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    const int room = sizeof address.sun_path;
    auto_close int directory = -1;
    if (snprintf(address.sun_path, room, "%s", path) >= room) {
        auto_free char *parent = xstrdup(path);
        auto_free char *name = xstrdup(path);
        directory = open(dirname(parent), O_PATH | O_DIRECTORY | O_CLOEXEC);
        if (directory < 0)
            return -errno;
        if (snprintf(address.sun_path, room, "/proc/self/fd/%d/%s", directory, basename(name)) >=
            room)
            return -ENAMETOOLONG;
    }
    const struct sockaddr *generic = (const struct sockaddr *)&address;
    int r = binding ? bind(fd, generic, sizeof address) : connect(fd, generic, sizeof address);
    return r < 0 ? -errno : 0;
}

static int remove_stale(const char *path, struct err *err)
{
    struct stat status;
    if (lstat(path, &status) < 0)
        return errno == ENOENT ? 0 : err_sys(err, "listen on %s", path);
    if (!S_ISSOCK(status.st_mode))
        return err_set(err, -EEXIST, "listen on %s: it exists and is no socket; move it away",
                       path);
    auto_close int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (probe < 0)
        return err_sys(err, "make a socket");
    int r = with_address(probe, path, false);
    if (r == 0 || r == -EAGAIN)
        return err_set(err, -EADDRINUSE, "listen on %s: another process serves it; stop that first",
                       path);
    if (r != -ECONNREFUSED)
        return err_set(err, r, "listen on %s: %s", path, strerror(-r));
    return unlink(path) < 0 ? err_sys(err, "remove the stale socket %s", path) : 0;
}

int unix_socket_listen(const char *path, struct err *err)
{
    if (remove_stale(path, err) < 0)
        return err_code(err);
    auto_close int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    // bind() gives the file the socket's own mode, so the process-wide umask can stay as it is.
    if (fd < 0 || fchmod(fd, 0600) < 0)
        return err_sys(err, "make a socket");
    int r = with_address(fd, path, true);
    if (r < 0)
        return err_set(err, r, "listen on %s: %s", path, strerror(-r));
    if (listen(fd, UNIX_SOCKET_BACKLOG) < 0)
        return err_sys(err, "listen on %s", path);
    return fd_take(&fd);
}

int unix_socket_connect(const char *path, struct err *err)
{
    auto_close int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return err_sys(err, "make a socket");
    int r = with_address(fd, path, false);
    if (r < 0)
        return err_set(err, r, "connect to %s: %s", path, strerror(-r));
    return fd_take(&fd);
}
