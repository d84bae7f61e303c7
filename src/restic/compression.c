#include "restic/compression.h"

#include <sys/param.h>
#include <zstd.h>

enum { FRAME_BYTES = 512 * 1024, LEVEL = 1, LARGEST_WINDOW_BITS = 24 };

// zstd fails to make a context, or to compress into ZSTD_compressBound, only for lack of memory.
static void require(bool has_worked)
{
    if (!has_worked)
        abort();
}

void compress_span(struct span plain, struct spool *out)
{
    static ZSTD_CCtx *context;
    context = context ? context : ZSTD_createCCtx();
    require(context != NULL);
    size_t size;
    for (const void *piece; (piece = span_take(&plain, FRAME_BYTES, &size));) {
        size_t room = ZSTD_compressBound(size);
        size = ZSTD_compressCCtx(context, spool_reserve(out, room), room, piece, size, LEVEL);
        require(!ZSTD_isError(size));
        spool_commit(out, size);
    }
}

bool decompress_span(struct span packed, int64_t most_bytes, struct spool *out)
{
    static ZSTD_DCtx *context;
    context = context ? context : ZSTD_createDCtx();
    require(context != NULL);
    ZSTD_DCtx_reset(context, ZSTD_reset_session_only);
    ZSTD_DCtx_setParameter(context, ZSTD_d_windowLogMax, LARGEST_WINDOW_BITS);
    ZSTD_inBuffer in = {0};
    for (size_t wanted = 1; wanted || in.pos < in.size || packed.size;) {
        if (in.pos == in.size) {
            in.src = span_take(&packed, SPOOL_MEMORY_BYTES, &in.size);
            in.pos = 0;
        }
        size_t room = (size_t)MIN(most_bytes + 1, FRAME_BYTES);
        ZSTD_outBuffer plain = {spool_reserve(out, room), room, 0};
        wanted = ZSTD_decompressStream(context, &plain, &in);
        most_bytes -= (int64_t)plain.pos;
        if (ZSTD_isError(wanted) || most_bytes < 0 || (wanted && !in.size && !plain.pos))
            return false;
        spool_commit(out, plain.pos);
    }
    return true;
}
