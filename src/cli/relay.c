#include "cli/relay.h"

#include <pthread.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/file.h"
#include "cli/progress.h"

struct pump {
    const struct relay *relay;
    int socket_fd;
    int failure; // a negative errno
    char chunk[64 * 1024];
};

// Holds nothing that would leak when it is cancelled.
static void *pump_run(void *context)
{
    struct pump *pump = context;
    const struct relay *relay = pump->relay;
    int from = relay->to_daemon ? relay->fd : pump->socket_fd;
    int to = relay->to_daemon ? pump->socket_fd : relay->fd;
    if (relay->head)
        pump->failure = file_write_all(to, relay->head->data, relay->head->length);
    for (ssize_t got; !pump->failure && (got = read(from, pump->chunk, sizeof pump->chunk));) {
        pump->failure = got < 0 ? -errno : file_write_all(to, pump->chunk, (size_t)got);
        if (got > 0 && relay->digest)
            br_sha256_update(relay->digest, pump->chunk, (size_t)got);
    }
    shutdown(pump->socket_fd, SHUT_RDWR);
    return NULL;
}

int relay_call(const struct relay *relay, const char *socket, const char *method,
               const struct json *params, struct arena *arena, struct json **ret_result,
               struct err *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return err_sys(err, "make a socket pair");
    auto_close int our_fd = ends[0];
    auto_close int daemon_fd = ends[1];
    auto_free struct pump *pump = xzalloc(sizeof *pump);
    pump->relay = relay;
    pump->socket_fd = our_fd;
    pthread_t thread;
    errno = pthread_create(&thread, NULL, pump_run, pump);
    if (errno)
        return err_sys(err, "start a thread");

    int r = progress_call(socket, method, params, daemon_fd, arena, ret_result, err);
    if (r < 0 || relay->to_daemon)
        pthread_cancel(thread);
    else
        shutdown(daemon_fd, SHUT_WR);
    pthread_join(thread, NULL);
    if (!pump->failure || (r == 0 && relay->to_daemon) || r == -ECANCELED)
        return r;
    errno = -pump->failure;
    return err_sys(err, "%s the archive", relay->to_daemon ? "read" : "write");
}
