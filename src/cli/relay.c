#include "cli/relay.h"

#include <pthread.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "archive/zstd_frames.h"
#include "base/file.h"
#include "cli/progress.h"

struct pump {
    const struct relay *relay;
    int socket_fd;
    int64_t written_bytes, written_back_bytes;
    struct err failure;
    char chunk[128 * 1024];
};

static int pump_fail(struct pump *pump, int negative_errno)
{
    errno = -negative_errno;
    return err_sys(&pump->failure, "%s the archive", pump->relay->to_daemon ? "read" : "write");
}

static int pump_read(struct pump *pump, int fd)
{
    if (pump->relay->source)
        return decompressor_read(pump->relay->source, pump->chunk, sizeof pump->chunk,
                                 &pump->failure);
    ssize_t got = read(fd, pump->chunk, sizeof pump->chunk);
    return got < 0 ? pump_fail(pump, -errno) : (int)got;
}

// The disk then works beside the rest, and the final fsync has little left to wait for.
static void start_writeback(struct pump *pump, int written)
{
    enum { STEP_BYTES = 2 << 20 };
    pump->written_bytes += written;
    int64_t pending = pump->written_bytes - pump->written_back_bytes;
    if (pending < STEP_BYTES)
        return;
    sync_file_range(pump->relay->fd, pump->written_back_bytes, pending, SYNC_FILE_RANGE_WRITE);
    pump->written_back_bytes = pump->written_bytes;
}

// Runs on its own thread. It owns no resources, so pthread_cancel leaks nothing.
static void *pump_run(void *context)
{
    struct pump *pump = context;
    const struct relay *relay = pump->relay;
    int from = relay->to_daemon ? relay->fd : pump->socket_fd;
    int to = relay->to_daemon ? pump->socket_fd : relay->fd;
    int r = relay->head ? file_write_all(to, relay->head->data, relay->head->length) : 0, got = 0;
    while (r == 0 && (got = pump_read(pump, from)) > 0) {
        r = file_write_all(to, pump->chunk, (size_t)got);
        if (relay->is_flushed_afterwards)
            start_writeback(pump, got);
        if (relay->digest)
            sha256_update(relay->digest, pump->chunk, (size_t)got);
    }
    if (r < 0)
        pump_fail(pump, r);
    // The decompressor reports a bad checksum only after the last byte, when the daemon already has
    // what looks like a whole archive. An extra non-zero byte makes the daemon reject it.
    if (got < 0 && relay->to_daemon)
        file_write_all(to, "!", 1);
    shutdown(pump->socket_fd, SHUT_RDWR);
    return NULL;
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

// A stage between the daemon and the pump, on a thread of its own.
struct compressing {
    struct zstd_frames *frames;
    int socket_fd, pump_fd;
    int result;
};

static void *compressing_run(void *context)
{
    struct compressing *stage = context;
    stage->result = zstd_frames_copy(stage->frames, stage->socket_fd, stage->pump_fd);
    shutdown(stage->socket_fd, SHUT_RDWR);
    return NULL;
}

static int call_compressing(int pump_fd, const char *socket, const char *method,
                            const struct json *params, struct arena *arena,
                            struct json **ret_result, struct err *err)
{
    struct compressing stage = {.frames = zstd_frames_new(), .pump_fd = pump_fd};
    pthread_t thread;
    auto_close int daemon_fd =
        start_on_socket_pair(compressing_run, &stage, &stage.socket_fd, &thread, err);
    int r = daemon_fd;
    if (daemon_fd >= 0) {
        // Room for a whole frame, so that no stage waits while another works on one.
        const int bytes = 1 << 20;
        setsockopt(daemon_fd, SOL_SOCKET, SO_SNDBUFFORCE, &bytes, sizeof bytes);
        setsockopt(pump_fd, SOL_SOCKET, SO_SNDBUFFORCE, &bytes, sizeof bytes);
        r = progress_call(socket, method, params, daemon_fd, arena, ret_result, err);
        if (r < 0)
            pthread_cancel(thread);
        else
            shutdown(daemon_fd, SHUT_WR);
        pthread_join(thread, NULL);
        close(stage.socket_fd);
    }
    zstd_frames_free(stage.frames);
    if (r == 0 && stage.result < 0)
        return err_set(err, stage.result, "compress the archive: %s", strerror(-stage.result));
    return r;
}

int relay_call(const struct relay *relay, const char *socket, const char *method,
               const struct json *params, struct arena *arena, struct json **ret_result,
               struct err *err)
{
    auto_free struct pump *pump = xzalloc(sizeof *pump);
    pump->relay = relay;
    pthread_t thread;
    auto_close int daemon_fd = start_on_socket_pair(pump_run, pump, &pump->socket_fd, &thread, err);
    if (daemon_fd < 0)
        return daemon_fd;
    auto_close int our_fd = pump->socket_fd;

    int r = relay->compresses
                ? call_compressing(daemon_fd, socket, method, params, arena, ret_result, err)
                : progress_call(socket, method, params, daemon_fd, arena, ret_result, err);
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
