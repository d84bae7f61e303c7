#include "archive/gzip.h"

#include <poll.h>
#include <string.h>
#include <unistd.h>

enum { BUFFER_BYTES = 64 * 1024, CANCEL_CHECK_MS = 200, GZIP_WINDOW = MAX_WBITS + 16 };
enum { MAGIC_FIRST = 0x1f, MAGIC_SECOND = 0x8b };

// One read or write that moves something, or finds the end.
static int move_bytes(struct gzip *gzip, unsigned char *bytes, size_t size, struct err *err)
{
    if (gzip->source)
        return gzip->source(gzip->source_context, bytes, size, err);
    bool writing = gzip->state == GZIP_WRITING;
    while (copy_control_check(gzip->control, err) == 0) {
        ssize_t moved = writing ? write(gzip->fd, bytes, size) : read(gzip->fd, bytes, size);
        if (moved >= 0)
            return (int)moved;
        if (errno != EAGAIN && errno != EINTR)
            return err_sys(err, "%s the archive", writing ? "write" : "read");
        poll(&(struct pollfd){gzip->fd, writing ? POLLOUT : POLLIN, 0}, 1, CANCEL_CHECK_MS);
    }
    return err_code(err);
}

static int compress_bytes(struct gzip *gzip, const void *bytes, size_t size, int flush,
                          struct err *err)
{
    z_stream *zlib = &gzip->zlib;
    if (gzip->state == GZIP_UNUSED) {
        // An edge node's processor is slower than its disk, and the pods need it.
        if (deflateInit2(zlib, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW, 8, Z_DEFAULT_STRATEGY) !=
            Z_OK)
            return err_set(err, -ENOMEM, "out of memory");
        gzip->buffer = xmalloc(BUFFER_BYTES);
        gzip->state = GZIP_WRITING;
    }
    zlib->next_in = (unsigned char *)bytes;
    zlib->avail_in = (unsigned)size;
    do {
        zlib->next_out = gzip->buffer;
        zlib->avail_out = BUFFER_BYTES;
        deflate(zlib, flush);
        for (unsigned char *next = gzip->buffer; next < zlib->next_out;) {
            int written = move_bytes(gzip, next, (size_t)(zlib->next_out - next), err);
            if (written < 0)
                return written;
            next += written;
        }
    } while (zlib->avail_out == 0);
    return copy_control_check(gzip->control, err);
}

int gzip_write(struct gzip *gzip, const void *bytes, size_t size, struct err *err)
{
    return compress_bytes(gzip, bytes, size, Z_NO_FLUSH, err);
}

int gzip_end_writing(struct gzip *gzip, struct err *err)
{
    return compress_bytes(gzip, NULL, 0, Z_FINISH, err);
}

static int start_reading(struct gzip *gzip, struct err *err)
{
    z_stream *zlib = &gzip->zlib;
    zlib->next_in = gzip->buffer = xzalloc(BUFFER_BYTES);
    gzip->state = GZIP_PLAIN;
    for (int got = 1; got && zlib->avail_in < 2; zlib->avail_in += (unsigned)got) {
        got = move_bytes(gzip, gzip->buffer + zlib->avail_in, BUFFER_BYTES / 2, err);
        if (got < 0)
            return got;
    }
    if (gzip->buffer[0] != MAGIC_FIRST || gzip->buffer[1] != MAGIC_SECOND)
        return 0;
    gzip->state = GZIP_READING;
    return inflateInit2(zlib, GZIP_WINDOW) == Z_OK ? 0 : err_set(err, -ENOMEM, "out of memory");
}

static int cut_short(struct err *err)
{
    return err_set(err, -EINVAL, "the archive is cut short; copy or export it again");
}

static int decode_some(struct gzip *gzip, struct err *err)
{
    z_stream *zlib = &gzip->zlib;
    if (gzip->state == GZIP_PLAIN) {
        unsigned size = zlib->avail_in < zlib->avail_out ? zlib->avail_in : zlib->avail_out;
        zlib->next_out = mempcpy(zlib->next_out, zlib->next_in, size);
        zlib->avail_out -= size;
        zlib->next_in += size;
        zlib->avail_in -= size;
        return 0;
    }
    // Tapes, and programs that imitate them, pad with zeros.
    if (gzip->state == GZIP_BETWEEN_MEMBERS && *zlib->next_in == 0) {
        zlib->next_in++;
        zlib->avail_in--;
        return 0;
    }
    int status = inflate(zlib, Z_NO_FLUSH);
    gzip->state = status == Z_STREAM_END ? GZIP_BETWEEN_MEMBERS : GZIP_READING;
    if (status == Z_STREAM_END)
        status = inflateReset(zlib);
    if (status != Z_OK)
        return err_set(err, -EINVAL, "the archive is damaged (%s); copy or export it again",
                       zlib->msg ? zlib->msg : "gzip");
    return 0;
}

// Returns fewer than `size` bytes only at a clean end.
static int read_some(struct gzip *gzip, void *bytes, size_t size, struct err *err)
{
    z_stream *zlib = &gzip->zlib;
    if (copy_control_check(gzip->control, err) < 0 ||
        (gzip->state == GZIP_UNUSED && start_reading(gzip, err) < 0))
        return err_code(err);
    zlib->next_out = bytes;
    zlib->avail_out = (unsigned)size;
    while (zlib->avail_out) {
        if (!zlib->avail_in) {
            int got = move_bytes(gzip, gzip->buffer, BUFFER_BYTES, err);
            if (got < 0)
                return got;
            if (got == 0 && gzip->state == GZIP_READING)
                return cut_short(err);
            if (got == 0)
                break;
            zlib->next_in = gzip->buffer;
            zlib->avail_in = (unsigned)got;
        }
        if (decode_some(gzip, err) < 0)
            return err_code(err);
    }
    return (int)(size - zlib->avail_out);
}

int gzip_read(struct gzip *gzip, void *bytes, size_t size, struct err *err)
{
    int got = read_some(gzip, bytes, size, err);
    return got < 0 ? got : (size_t)got < size ? cut_short(err) : 0;
}

int gzip_end_reading(struct gzip *gzip, struct err *err)
{
    char rest[4096];
    int got;
    while ((got = read_some(gzip, rest, sizeof rest, err)) > 0)
        if (rest[0] || memcmp(rest, rest + 1, (size_t)got - 1) != 0)
            return err_set(err, -EINVAL,
                           "the archive goes on after its end; import one archive at a time");
    return got;
}

void gzip_free(struct gzip *gzip)
{
    if (gzip->state == GZIP_WRITING)
        deflateEnd(&gzip->zlib);
    else
        inflateEnd(&gzip->zlib);
    free(gzip->buffer);
}
