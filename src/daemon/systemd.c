#include "daemon/systemd.h"

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "base/str.h"

bool systemd_started_us(void)
{
    return !str_empty(getenv("INVOCATION_ID"));
}

bool systemd_has_our_log(void)
{
    struct stat status;
    if (fstat(STDERR_FILENO, &status) < 0)
        return false;
    auto_free char *identity =
        xprintf("%llu:%llu", (unsigned long long)status.st_dev, (unsigned long long)status.st_ino);
    return str_eq(getenv("JOURNAL_STREAM"), identity);
}

static int send_datagram(const char *path, const char *text)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    size_t length = strlen(path);
    if (length > sizeof address.sun_path)
        return -ENAMETOOLONG;
    memcpy(address.sun_path, path, length); // NOLINT(bugprone-not-null-terminated-result)
    if (*path == '@')
        address.sun_path[0] = '\0';

    // At boot systemd's queue can be full, and READY must not be lost; nor may the loop hang.
    const struct timeval timeout = {.tv_sec = 5};
    auto_close int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout) < 0)
        return -errno;
    while (sendto(fd, text, strlen(text), MSG_NOSIGNAL, (struct sockaddr *)&address,
                  offsetof(struct sockaddr_un, sun_path) + length) < 0)
        if (errno != EINTR)
            return -errno;
    return 0;
}

void systemd_notify(const char *assignment)
{
    const char *path = getenv("NOTIFY_SOCKET");
    int r = str_empty(path) ? 0 : send_datagram(path, assignment);
    if (r < 0)
        log_warn("notify systemd at %s: %s", path, strerror(-r));
}

void systemd_notify_status(const char *text)
{
    auto_buf struct buf assignment = {0};
    buf_add_text(&assignment, "STATUS=");
    str_add_printable(&assignment, text);
    systemd_notify(assignment.data);
}

static void feed(uv_timer_t *timer)
{
    (void)timer;
    systemd_notify("WATCHDOG=1");
}

void systemd_feed_watchdog(uv_timer_t *timer)
{
    const char *pid = getenv("WATCHDOG_PID");
    uint64_t interval_ms = strtoull(str_or(getenv("WATCHDOG_USEC"), "0"), NULL, 10) / 1000 / 3;
    if (interval_ms > 0 && (!pid || strtol(pid, NULL, 10) == getpid()))
        uv_timer_start(timer, feed, interval_ms, interval_ms);
}
