#include "archive/stream.h"

#include <poll.h>
#include <string.h>
#include <unistd.h>

enum { CANCEL_CHECK_MS = 200 };

int sink_write(struct sink *sink, const void *bytes, size_t size, struct err *err)
{
    return sink->write(sink, bytes, size, err);
}

int sink_finish(struct sink *sink, struct err *err)
{
    return sink->finish ? sink->finish(sink, err) : 0;
}

int source_cut_short(struct err *err)
{
    return err_set(err, -EINVAL, "the archive is cut short; copy or export it again");
}

int source_read_exactly(struct source *source, void *bytes, size_t size, struct err *err)
{
    for (size_t done = 0; done < size;) {
        int got = source->read(source, (char *)bytes + done, size - done, err);
        if (got <= 0)
            return got < 0 ? got : source_cut_short(err);
        done += (size_t)got;
    }
    return 0;
}

int source_expect_end(struct source *source, struct err *err)
{
    char rest[4096];
    int got;
    while ((got = source->read(source, rest, sizeof rest, err)) > 0)
        if (rest[0] || memcmp(rest, rest + 1, (size_t)got - 1) != 0)
            return err_set(err, -EINVAL,
                           "the archive goes on after its end; import one archive at a time");
    return got;
}

// Does one read or write, and waits in poll while it would block. Returns the number of bytes,
// which is 0 at the end of the input.
static int move_bytes(int fd, short direction, const struct copy_control *control, void *bytes,
                      size_t size, struct err *err)
{
    while (copy_control_check(control, err) == 0) {
        ssize_t moved = direction == POLLOUT ? write(fd, bytes, size) : read(fd, bytes, size);
        if (moved >= 0)
            return (int)moved;
        if (errno != EAGAIN && errno != EINTR)
            return err_sys(err, "%s the archive", direction == POLLOUT ? "write" : "read");
        poll(&(struct pollfd){fd, direction, 0}, 1, CANCEL_CHECK_MS);
    }
    return err_code(err);
}

static int write_fd(struct sink *sink, const void *bytes, size_t size, struct err *err)
{
    int fd = CONTAINER_OF(sink, struct fd_sink, sink)->fd;
    for (size_t done = 0; done < size;) {
        int written =
            move_bytes(fd, POLLOUT, sink->control, (char *)bytes + done, size - done, err);
        if (written < 0)
            return written;
        done += (size_t)written;
    }
    return 0;
}

static int read_fd(struct source *source, void *bytes, size_t size, struct err *err)
{
    int fd = CONTAINER_OF(source, struct fd_source, source)->fd;
    return move_bytes(fd, POLLIN, source->control, bytes, size, err);
}

struct fd_sink fd_sink(int fd, struct copy_control *control)
{
    return (struct fd_sink){{.write = write_fd, .control = control}, fd};
}

struct fd_source fd_source(int fd, struct copy_control *control)
{
    return (struct fd_source){{.read = read_fd, .control = control}, fd};
}

static int write_gathered(struct buffered_sink *buffered, struct err *err)
{
    size_t length = buffered->gathered.length;
    buffered->gathered.length = 0;
    return sink_write(buffered->output, buffered->gathered.data, length, err);
}

static int write_buffered(struct sink *sink, const void *bytes, size_t size, struct err *err)
{
    enum { MOST_GATHERED_BYTES = 64 * 1024 };
    struct buffered_sink *buffered = CONTAINER_OF(sink, struct buffered_sink, sink);
    if (buffered->gathered.length + size >= MOST_GATHERED_BYTES &&
        write_gathered(buffered, err) < 0)
        return err_code(err);
    if (size >= MOST_GATHERED_BYTES)
        return sink_write(buffered->output, bytes, size, err);
    buf_add(&buffered->gathered, bytes, size);
    return 0;
}

static int finish_buffered(struct sink *sink, struct err *err)
{
    struct buffered_sink *buffered = CONTAINER_OF(sink, struct buffered_sink, sink);
    return write_gathered(buffered, err) < 0 ? err_code(err) : sink_finish(buffered->output, err);
}

struct buffered_sink buffered_sink(struct sink *output)
{
    return (struct buffered_sink){.sink = {write_buffered, finish_buffered, output->control},
                                  .output = output};
}

void buffered_sink_free(struct buffered_sink *buffered)
{
    buf_free(&buffered->gathered);
}
