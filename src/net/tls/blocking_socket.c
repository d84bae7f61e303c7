#include "net/tls/blocking_socket.h"

#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/file.h"
#include "net/dial.h"
#include "net/tls/certificate.h"
#include "net/tls/engine.h"

enum { STALL_MS = 2 * 60 * 1000, CHECK_EVERY_MS = 200 };

struct blocking_socket {
    int fd;
    blocking_check_fn *check;
    struct verifier verifier;
    struct wire wire;
    struct engine *engine; // NULL while it is plain
    char incoming[64 * 1024];
};

int blocking_socket_connect(const char *host, const char *port, blocking_check_fn *check,
                            struct blocking_socket **ret, struct err *err)
{
    int fd = dial_blocking(host, port, -1, err);
    if (fd < 0)
        return fd;
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    *ret = xzalloc(sizeof **ret);
    (*ret)->fd = fd;
    (*ret)->check = check;
    return 0;
}

// On a thin link the kernel may take minutes to send what it has accepted, so a shrinking queue
// counts as progress.
static int await(const struct blocking_socket *socket, short events, struct err *err)
{
    int queued = 0, queued_before = 0;
    for (int64_t moved_ms = clock_steady_ms(); clock_steady_ms() - moved_ms < STALL_MS;) {
        if (socket->check(err) < 0)
            return err_code(err);
        if (poll(&(struct pollfd){socket->fd, events, 0}, 1, CHECK_EVERY_MS) > 0)
            return 0;
        if (ioctl(socket->fd, SIOCOUTQ, &queued) == 0 && queued != queued_before)
            moved_ms = clock_steady_ms();
        queued_before = queued;
    }
    return err_set(err, -ETIMEDOUT, "the connection has stalled for %d s", STALL_MS / 1000);
}

static int send_raw(const struct blocking_socket *socket, const char *bytes, size_t size,
                    struct err *err)
{
    for (size_t done = 0; done < size;) {
        ssize_t sent = send(socket->fd, bytes + done, size - done, MSG_NOSIGNAL);
        if (sent >= 0)
            done += (size_t)sent;
        else if (errno != EAGAIN && errno != EINTR)
            return err_sys(err, "send");
        else if (await(socket, POLLOUT, err) < 0)
            return err_code(err);
    }
    return 0;
}

static ssize_t receive_raw(struct blocking_socket *socket, struct err *err)
{
    ssize_t got;
    while ((got = recv(socket->fd, socket->incoming, sizeof socket->incoming, 0)) < 0) {
        if (errno != EAGAIN && errno != EINTR)
            return err_sys(err, "receive");
        if (await(socket, POLLIN, err) < 0)
            return err_code(err);
    }
    return got ? got : err_set(err, -ECONNRESET, SERVER_CLOSED);
}

int blocking_socket_start_tls(struct blocking_socket *socket, const char *host,
                              const struct credentials *credentials, struct err *err)
{
    unsigned char address[16];
    verifier_init(&socket->verifier, credentials, host);
    socket->wire.speaks_http1 = true;
    return engine_new(&socket->wire, &socket->verifier, credentials,
                      ip_address_parse(host, address) ? NULL : host, &socket->engine, err);
}

// Runs the engine until it has plain text. Unless `wants_plain`, it also stops, with 0, once all
// that was to be sent has been.
static ssize_t pump(struct blocking_socket *socket, bool wants_plain, const char **ret_plain,
                    struct err *err)
{
    struct wire *wire = &socket->wire;
    for (;;) {
        ssize_t size = engine_run(socket->engine, ret_plain, err);
        if (size < 0 && socket->verifier.refusal.code)
            *err = socket->verifier.refusal;
        size_t outgoing = wire->outgoing.length;
        wire->outgoing.length = 0;
        if (size < 0 || send_raw(socket, wire->outgoing.data, outgoing, err) < 0)
            return err_code(err);
        if (size > 0 || (!wants_plain && !wire->unsent.length))
            return size;
        if ((size = receive_raw(socket, err)) < 0)
            return size;
        wire->incoming = socket->incoming;
        wire->incoming_size = (size_t)size;
    }
}

int blocking_socket_send(struct blocking_socket *socket, const void *bytes, size_t size,
                         struct err *err)
{
    if (!socket->engine)
        return send_raw(socket, bytes, size, err);
    const char *plain;
    buf_add(&socket->wire.unsent, bytes, size);
    ssize_t got = pump(socket, false, &plain, err);
    return got > 0 ? err_set(err, -ECONNRESET, "the server answered before it was asked")
                   : (int)got;
}

ssize_t blocking_socket_receive(struct blocking_socket *socket, const char **ret_bytes,
                                struct err *err)
{
    *ret_bytes = socket->incoming;
    return socket->engine ? pump(socket, true, ret_bytes, err) : receive_raw(socket, err);
}

void blocking_socket_close(struct blocking_socket *socket)
{
    if (!socket)
        return;
    fd_close(&socket->fd);
    engine_free(socket->engine);
    verifier_free(&socket->verifier);
    buf_free(&socket->wire.unsent);
    buf_free(&socket->wire.outgoing);
    free(socket);
}
