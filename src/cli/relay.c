#include "cli/relay.h"

#include <pthread.h>
#include <sys/socket.h>
#include <unistd.h>

#include "archive/zstd_sink.h"
#include "base/file.h"
#include "cli/progress.h"

struct pump {
    const struct relay *relay;
    int socket_fd;
    struct sink output;
    struct zstd_sink zstd; // in front of that, if the relay compresses
    int64_t written_bytes, written_back_bytes;
    struct err failure;
    char chunk[128 * 1024];
};

static int pump_fail(const struct pump *pump, int negative_errno, struct err *err)
{
    errno = -negative_errno;
    return err_sys(err, "%s the archive", pump->relay->to_daemon ? "read" : "write");
}

static int pump_read(struct pump *pump, int fd)
{
    if (pump->relay->source)
        return decompressor_read(pump->relay->source, pump->chunk, sizeof pump->chunk,
                                 &pump->failure);
    ssize_t got = read(fd, pump->chunk, sizeof pump->chunk);
    return got < 0 ? pump_fail(pump, -errno, &pump->failure) : (int)got;
}

static int pump_write(struct sink *sink, const void *bytes, size_t size, struct err *err)
{
    enum { WRITEBACK_BYTES = 4 << 20 };
    struct pump *pump = CONTAINER_OF(sink, struct pump, output);
    const struct relay *relay = pump->relay;
    int r = file_write_all(relay->to_daemon ? pump->socket_fd : relay->fd, bytes, size);
    if (r < 0)
        return pump_fail(pump, r, err);
    if (relay->digest)
        sha256_update(relay->digest, bytes, size);
    pump->written_bytes += (int64_t)size;
    int64_t pending = pump->written_bytes - pump->written_back_bytes;
    if (relay->is_flushed_afterwards && pending >= WRITEBACK_BYTES) {
        sync_file_range(relay->fd, pump->written_back_bytes, pending, SYNC_FILE_RANGE_WRITE);
        pump->written_back_bytes = pump->written_bytes;
    }
    return 0;
}

// Runs on its own thread. It owns no resources, so pthread_cancel leaks nothing.
static void *pump_run(void *context)
{
    struct pump *pump = context;
    const struct relay *relay = pump->relay;
    struct sink *out = relay->compresses ? &pump->zstd.sink : &pump->output;
    int from = relay->to_daemon ? relay->fd : pump->socket_fd;
    int r =
        relay->head ? sink_write(out, relay->head->data, relay->head->length, &pump->failure) : 0;
    int got = 0;
    while (r == 0 && (got = pump_read(pump, from)) > 0)
        r = sink_write(out, pump->chunk, (size_t)got, &pump->failure);
    if (r == 0 && got == 0)
        sink_finish(out, &pump->failure);
    // The decompressor reports a bad checksum only after the last byte, when the daemon already has
    // what looks like a whole archive. An extra non-zero byte makes the daemon reject it.
    if (got < 0 && relay->to_daemon)
        file_write_all(pump->socket_fd, "!", 1);
    shutdown(pump->socket_fd, SHUT_RDWR);
    return NULL;
}

static void pump_free(struct pump **pump)
{
    zstd_sink_free(&(*pump)->zstd);
    free(*pump);
}

// Returns the daemon's end. The thread's end is in *ret_thread_fd before it starts. The caller
// closes both.
static int start_on_socket_pair(void *(*run)(void *), void *context, int *ret_thread_fd,
                                pthread_t *ret_thread, struct err *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return err_sys(err, "make a socket pair");
    *ret_thread_fd = ends[0];
    errno = pthread_create(ret_thread, NULL, run, context);
    if (!errno)
        return ends[1];
    fd_close(&ends[0]);
    fd_close(&ends[1]);
    return err_sys(err, "start a thread");
}

int relay_call(const struct relay *relay, const char *socket, const char *method,
               const struct json *params, struct arena *arena, struct json **ret_result,
               struct err *err)
{
    __attribute__((cleanup(pump_free))) struct pump *pump = xzalloc(sizeof *pump);
    pump->relay = relay;
    pump->output.write = pump_write;
    if (relay->compresses)
        pump->zstd = zstd_sink(&pump->output);
    pthread_t thread;
    auto_close int daemon_fd = start_on_socket_pair(pump_run, pump, &pump->socket_fd, &thread, err);
    if (daemon_fd < 0)
        return daemon_fd;
    auto_close int our_fd = pump->socket_fd;

    int r = progress_call(socket, method, params, daemon_fd, arena, ret_result, err);
    if (r < 0 || relay->to_daemon)
        pthread_cancel(thread);
    else
        shutdown(daemon_fd, SHUT_WR);
    pthread_join(thread, NULL);
    if (!pump->failure.code || (r == 0 && relay->to_daemon) || r == -ECANCELED)
        return r;
    *err = pump->failure;
    return err_code(err);
}

struct reading {
    relay_reader *reader;
    void *context;
    int socket_fd;
    atomic_bool call_has_ended;
    bool failed_first; // so it is the cause of the call's failure, and not its result
    struct err failure;
};

static void *reading_run(void *context)
{
    struct reading *reading = context;
    struct copy_control control = {.budget_bytes = INT64_MAX};
    struct fd_source in = fd_source(reading->socket_fd, &control);
    if (reading->reader(reading->context, &in.source, &reading->failure) == 0)
        reading->failure.code = 0;
    reading->failed_first = reading->failure.code && !reading->call_has_ended;
    shutdown(reading->socket_fd, SHUT_RDWR);
    return NULL;
}

int relay_call_reading(relay_reader *reader, void *context, const char *socket, const char *method,
                       const struct json *params, struct arena *arena, struct json **ret_result,
                       struct err *err)
{
    struct reading reading = {.reader = reader, .context = context};
    pthread_t thread;
    auto_close int daemon_fd =
        start_on_socket_pair(reading_run, &reading, &reading.socket_fd, &thread, err);
    if (daemon_fd < 0)
        return daemon_fd;
    auto_close int our_fd = reading.socket_fd;

    int r = progress_call(socket, method, params, daemon_fd, arena, ret_result, err);
    reading.call_has_ended = true;
    shutdown(daemon_fd, SHUT_WR);
    pthread_join(thread, NULL);
    if (!reading.failure.code || (r < 0 && !reading.failed_first))
        return r;
    *err = reading.failure;
    return err_code(err);
}
