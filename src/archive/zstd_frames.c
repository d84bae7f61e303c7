#include "archive/zstd_frames.h"

#include <unistd.h>
#include <zstd.h>

#include "base/file.h"

// zstd is quicker on one whole buffer than on a stream, and frames of this size cost hardly a byte.
enum { LEVEL = 1, FRAME_BYTES = 1024 * 1024 };

struct zstd_frames {
    ZSTD_CCtx *context;
    char plain[FRAME_BYTES], packed[ZSTD_COMPRESSBOUND(FRAME_BYTES) + 1];
};

struct zstd_frames *zstd_frames_new(void)
{
    struct zstd_frames *frames = xmalloc(sizeof *frames);
    frames->context = ZSTD_createCCtx();
    if (!frames->context)
        abort();
    ZSTD_CCtx_setParameter(frames->context, ZSTD_c_compressionLevel, LEVEL);
    ZSTD_CCtx_setParameter(frames->context, ZSTD_c_checksumFlag, true);
    return frames;
}

// Each frame's last byte is held back until more follows or the input ends. An export that breaks
// off therefore ends inside a frame, and cannot pass for a whole archive.
int zstd_frames_copy(struct zstd_frames *frames, int in_fd, int out_fd)
{
    for (size_t held = 0;; held = 1) {
        size_t size = 0;
        for (ssize_t got = 1; got && size < FRAME_BYTES; size += (size_t)got)
            if ((got = read(in_fd, frames->plain + size, FRAME_BYTES - size)) < 0)
                return -errno;
        if (!size)
            return file_write_all(out_fd, frames->packed, held);
        size = ZSTD_compress2(frames->context, frames->packed + held, sizeof frames->packed - held,
                              frames->plain, size);
        int r =
            ZSTD_isError(size) ? -ENOMEM : file_write_all(out_fd, frames->packed, held + size - 1);
        if (r < 0)
            return r;
        frames->packed[0] = frames->packed[held + size - 1];
    }
}

void zstd_frames_free(struct zstd_frames *frames)
{
    if (frames)
        ZSTD_freeCCtx(frames->context);
    free(frames);
}
