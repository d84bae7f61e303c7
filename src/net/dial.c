// Calls getaddrinfo and connect on a worker. uv_getaddrinfo would start libuv's thread pool, whose
// threads never exit.
#include "net/dial.h"

#include <netdb.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include "base/file.h"
#include "base/jobs.h"

enum { ADDRESS_TIMEOUT_MS = 5000 };

struct dial {
    struct job job;
    struct jobs *jobs;
    char *host, *port;
    int cancel_fd, fd;
    struct err err;
    dial_done_fn *done; // NULL once cancelled
    void *context;
};

// Returns a socket or a negative errno.
static int connect_to(const struct addrinfo *address, int cancel_fd)
{
    auto_close int fd = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || (connect(fd, address->ai_addr, address->ai_addrlen) < 0 && errno != EINPROGRESS))
        return -errno;
    struct pollfd events[] = {{.fd = fd, .events = POLLOUT}, {.fd = cancel_fd, .events = POLLIN}};
    int ready;
    while ((ready = poll(events, ARRAY_LEN(events), ADDRESS_TIMEOUT_MS)) < 0 && errno == EINTR)
        continue;
    if (events[1].revents)
        return -ECANCELED;
    if (ready <= 0)
        return -ETIMEDOUT;
    int failure;
    socklen_t size = sizeof failure;
    if (getsockopt(fd, SOL_SOCKET, SO_ERROR, &failure, &size) < 0)
        return -errno;
    return failure ? -failure : fd_take(&fd);
}

int dial_blocking(const char *host, const char *port, int cancel_fd, struct err *err)
{
    struct addrinfo wanted = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV}, *addresses;
    int failure = getaddrinfo(host, port, &wanted, &addresses), fd = -1;
    if (failure)
        return err_set(err, -EHOSTUNREACH, "look up %s: %s", host, gai_strerror(failure));
    for (struct addrinfo *each = addresses; each && fd < 0 && fd != -ECANCELED;
         each = each->ai_next)
        fd = connect_to(each, cancel_fd);
    freeaddrinfo(addresses);
    if (fd >= 0)
        return fd;
    errno = -fd;
    return err_sys(err, "connect");
}

static void run(struct job *job)
{
    struct dial *dial = CONTAINER_OF(job, struct dial, job);
    dial->fd = dial_blocking(dial->host, dial->port, dial->cancel_fd, &dial->err);
}

static void finish(struct job *job)
{
    struct dial *dial = CONTAINER_OF(job, struct dial, job);
    if (dial->done)
        dial->done(dial->context, dial->fd, &dial->err);
    else
        fd_close(&dial->fd);
    fd_close(&dial->cancel_fd);
    jobs_free(dial->jobs);
    free(dial->host);
    free(dial->port);
    free(dial);
}

struct dial *dial_start(uv_loop_t *loop, const char *host, const char *port, dial_done_fn *done,
                        void *context)
{
    struct dial *dial = xmalloc(sizeof *dial);
    *dial = (struct dial){.job = {.run = run, .done = finish},
                          .jobs = jobs_new(loop),
                          .host = xstrdup(host),
                          .port = xstrdup(port),
                          .cancel_fd = eventfd(0, EFD_CLOEXEC),
                          .fd = -1,
                          .done = done,
                          .context = context};
    jobs_submit(dial->jobs, JOB_SHORT, &dial->job);
    return dial;
}

void dial_cancel(struct dial *dial)
{
    dial->done = NULL;
    eventfd_write(dial->cancel_fd, 1);
}
