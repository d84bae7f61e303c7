#include "archive/zstd_sink.h"

#include "base/memory.h"

// A whole block fits, so zstd compresses straight into it.
enum { LEVEL = 1, BUFFER_BYTES = ZSTD_COMPRESSBOUND(ZSTD_BLOCKSIZE_MAX) + 64 };

static int compress_bytes(struct sink *sink, const void *bytes, size_t size,
                          ZSTD_EndDirective directive, struct err *err)
{
    struct zstd_sink *zstd = CONTAINER_OF(sink, struct zstd_sink, sink);
    ZSTD_inBuffer in = {bytes, size, 0};
    size_t unwritten;
    do {
        ZSTD_outBuffer out = {zstd->buffer, BUFFER_BYTES, 0};
        unwritten = ZSTD_compressStream2(zstd->context, &out, &in, directive);
        if (ZSTD_isError(unwritten))
            return err_set(err, -ENOMEM, "out of memory");
        if (out.pos && sink_write(zstd->output, out.dst, out.pos, err) < 0)
            return err_code(err);
    } while (in.pos < in.size || (directive == ZSTD_e_end && unwritten));
    return 0;
}

static int write_zstd(struct sink *sink, const void *bytes, size_t size, struct err *err)
{
    return compress_bytes(sink, bytes, size, ZSTD_e_continue, err);
}

static int finish_zstd(struct sink *sink, struct err *err)
{
    if (compress_bytes(sink, NULL, 0, ZSTD_e_end, err) < 0)
        return err_code(err);
    return sink_finish(CONTAINER_OF(sink, struct zstd_sink, sink)->output, err);
}

struct zstd_sink zstd_sink(struct sink *output)
{
    ZSTD_CCtx *context = ZSTD_createCCtx();
    if (!context)
        abort();
    ZSTD_CCtx_setParameter(context, ZSTD_c_compressionLevel, LEVEL);
    ZSTD_CCtx_setParameter(context, ZSTD_c_checksumFlag, true);
    return (struct zstd_sink){
        {write_zstd, finish_zstd, output->control}, output, context, xmalloc(BUFFER_BYTES)};
}

void zstd_sink_free(struct zstd_sink *zstd)
{
    ZSTD_freeCCtx(zstd->context);
    free(zstd->buffer);
}
