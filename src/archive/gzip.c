#include "archive/gzip.h"

#include <string.h>

enum { BUFFER_BYTES = 64 * 1024, GZIP_WINDOW = MAX_WBITS + 16 };
enum { MAGIC_FIRST = 0x1f, MAGIC_SECOND = 0x8b };

static int compress_bytes(struct sink *sink, const void *bytes, size_t size, int flush,
                          struct err *err)
{
    struct gzip_sink *gzip = CONTAINER_OF(sink, struct gzip_sink, sink);
    z_stream *zlib = &gzip->zlib;
    if (!gzip->buffer) {
        // The fastest level, because an edge node's CPU is slower than its disk and the pods need
        // it.
        if (deflateInit2(zlib, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW, 8, Z_DEFAULT_STRATEGY) !=
            Z_OK)
            return err_set(err, -ENOMEM, "out of memory");
        gzip->buffer = xmalloc(BUFFER_BYTES);
    }
    zlib->next_in = (unsigned char *)bytes;
    zlib->avail_in = (unsigned)size;
    do {
        zlib->next_out = gzip->buffer;
        zlib->avail_out = BUFFER_BYTES;
        deflate(zlib, flush);
        if (sink_write(gzip->output, gzip->buffer, BUFFER_BYTES - zlib->avail_out, err) < 0)
            return err_code(err);
    } while (zlib->avail_out == 0);
    return copy_control_check(sink->control, err);
}

static int write_gzip(struct sink *sink, const void *bytes, size_t size, struct err *err)
{
    return compress_bytes(sink, bytes, size, Z_NO_FLUSH, err);
}

static int finish_gzip(struct sink *sink, struct err *err)
{
    if (compress_bytes(sink, NULL, 0, Z_FINISH, err) < 0)
        return err_code(err);
    return sink_finish(CONTAINER_OF(sink, struct gzip_sink, sink)->output, err);
}

struct gzip_sink gzip_sink(struct sink *output)
{
    return (struct gzip_sink){.sink = {write_gzip, finish_gzip, output->control}, .output = output};
}

void gzip_sink_free(struct gzip_sink *gzip)
{
    deflateEnd(&gzip->zlib);
    free(gzip->buffer);
}

static int start_reading(struct gzip_source *gzip, struct err *err)
{
    z_stream *zlib = &gzip->zlib;
    zlib->next_in = gzip->buffer = xzalloc(BUFFER_BYTES);
    gzip->state = GZIP_PLAIN;
    for (int got = 1; got && zlib->avail_in < 2; zlib->avail_in += (unsigned)got) {
        got = gzip->input->read(gzip->input, gzip->buffer + zlib->avail_in, BUFFER_BYTES / 2, err);
        if (got < 0)
            return got;
    }
    if (gzip->buffer[0] != MAGIC_FIRST || gzip->buffer[1] != MAGIC_SECOND)
        return 0;
    gzip->state = GZIP_IN_MEMBER;
    return inflateInit2(zlib, GZIP_WINDOW) == Z_OK ? 0 : err_set(err, -ENOMEM, "out of memory");
}

static int decode_some(struct gzip_source *gzip, struct err *err)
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
    gzip->state = status == Z_STREAM_END ? GZIP_BETWEEN_MEMBERS : GZIP_IN_MEMBER;
    if (status == Z_STREAM_END)
        status = inflateReset(zlib);
    if (status != Z_OK)
        return err_set(err, -EINVAL, "the archive is damaged (%s); copy or export it again",
                       zlib->msg ? zlib->msg : "gzip");
    return 0;
}

static int read_gzip(struct source *source, void *bytes, size_t size, struct err *err)
{
    struct gzip_source *gzip = CONTAINER_OF(source, struct gzip_source, source);
    z_stream *zlib = &gzip->zlib;
    if (copy_control_check(source->control, err) < 0 ||
        (gzip->state == GZIP_UNREAD && start_reading(gzip, err) < 0))
        return err_code(err);
    zlib->next_out = bytes;
    zlib->avail_out = (unsigned)size;
    while (zlib->avail_out) {
        if (!zlib->avail_in) {
            int got = gzip->input->read(gzip->input, gzip->buffer, BUFFER_BYTES, err);
            if (got < 0)
                return got;
            if (got == 0 && gzip->state == GZIP_IN_MEMBER)
                return source_cut_short(err);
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

struct gzip_source gzip_source(struct source *input)
{
    return (struct gzip_source){.source = {read_gzip, input->control}, .input = input};
}

void gzip_source_free(struct gzip_source *gzip)
{
    inflateEnd(&gzip->zlib);
    free(gzip->buffer);
}
