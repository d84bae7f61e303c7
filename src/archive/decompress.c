#include "archive/decompress.h"

#include <bzlib.h>
#include <lzma.h>
#include <string.h>
#include <unistd.h>
#include <zstd.h>
#include <zstd_errors.h>

#include "archive/tar.h"

// A window of 128 MiB is the most that zstd itself accepts by default, and twice what xz -9 uses.
enum { WINDOW_LOG = 27, XZ_MOST_BYTES = (1 << WINDOW_LOG) + (1 << 20) };

enum outcome { GOING_ON, STREAM_ENDED, DAMAGED, NEEDS_MORE };

struct format {
    const char *name, *magic;
    // Takes what it can of the input, and replaces *size with how much it wrote. Starts a stream
    // unless one is under way. NULL for a format that is only recognised.
    enum outcome (*decode)(struct decompressor *decompressor, void *bytes, size_t *size);
};

struct decompressor {
    int fd;
    const struct format *format; // NULL to pass through
    bool is_in_stream, has_ended;
    ZSTD_DCtx *zstd;
    lzma_stream xz;
    bz_stream bzip2;
    size_t used, length;
    unsigned char input[64 * 1024];
};

static enum outcome decode_zstd(struct decompressor *decompressor, void *bytes, size_t *size)
{
    if (!decompressor->zstd && !(decompressor->zstd = ZSTD_createDCtx()))
        return NEEDS_MORE;
    if (!decompressor->is_in_stream)
        ZSTD_DCtx_setParameter(decompressor->zstd, ZSTD_d_windowLogMax, WINDOW_LOG);
    ZSTD_inBuffer in = {decompressor->input, decompressor->length, decompressor->used};
    ZSTD_outBuffer out = {bytes, *size, 0};
    size_t status = ZSTD_decompressStream(decompressor->zstd, &out, &in);
    decompressor->used = in.pos;
    *size = out.pos;
    switch (ZSTD_getErrorCode(status)) {
    case ZSTD_error_no_error:
        return status ? GOING_ON : STREAM_ENDED;
    case ZSTD_error_frameParameter_windowTooLarge:
    case ZSTD_error_dictionary_wrong:
    case ZSTD_error_memory_allocation:
        return NEEDS_MORE;
    default:
        return DAMAGED;
    }
}

static enum outcome decode_xz(struct decompressor *decompressor, void *bytes, size_t *size)
{
    lzma_stream *xz = &decompressor->xz;
    if (!decompressor->is_in_stream && lzma_stream_decoder(xz, XZ_MOST_BYTES, 0) != LZMA_OK)
        return NEEDS_MORE;
    xz->next_in = decompressor->input + decompressor->used;
    xz->avail_in = decompressor->length - decompressor->used;
    xz->next_out = bytes;
    xz->avail_out = *size;
    lzma_ret status = lzma_code(xz, LZMA_RUN);
    decompressor->used = decompressor->length - xz->avail_in;
    *size -= xz->avail_out;
    if (status == LZMA_MEMLIMIT_ERROR || status == LZMA_MEM_ERROR || status == LZMA_OPTIONS_ERROR)
        return NEEDS_MORE;
    return status == LZMA_OK ? GOING_ON : status == LZMA_STREAM_END ? STREAM_ENDED : DAMAGED;
}

// Built without stdio, the library leaves its failed assertions to the program.
void bz_internal_error(int number);
void bz_internal_error(int number)
{
    (void)number;
    abort();
}

static enum outcome decode_bzip2(struct decompressor *decompressor, void *bytes, size_t *size)
{
    bz_stream *bzip2 = &decompressor->bzip2;
    if (!decompressor->is_in_stream && BZ2_bzDecompressInit(bzip2, 0, 0) != BZ_OK)
        return NEEDS_MORE;
    bzip2->next_in = (char *)decompressor->input + decompressor->used;
    bzip2->avail_in = (unsigned)(decompressor->length - decompressor->used);
    bzip2->next_out = bytes;
    bzip2->avail_out = (unsigned)*size;
    int status = BZ2_bzDecompress(bzip2);
    decompressor->used = decompressor->length - bzip2->avail_in;
    *size -= bzip2->avail_out;
    if (status == BZ_STREAM_END) {
        BZ2_bzDecompressEnd(bzip2);
        return STREAM_ENDED;
    }
    return status == BZ_OK ? GOING_ON : status == BZ_MEM_ERROR ? NEEDS_MORE : DAMAGED;
}

static const struct format formats[] = {
    {"zstd", "\x28\xb5\x2f\xfd", decode_zstd},
    {"zstd", "\x50\x2a\x4d\x18", decode_zstd}, // pzstd starts with a frame to be skipped
    {"xz", "\3757zXZ", decode_xz},
    {"bzip2", "BZh", decode_bzip2},
    {"zip", "PK\3\4", NULL},
    {"zip", "PK\5\6", NULL},
    {"7z", "7z\xbc\xaf", NULL},
    {"RAR", "Rar!", NULL},
    {"cpio", "0707", NULL},
    {"cpio", "\xc7\x71", NULL},
    {"SquashFS", "hsqs", NULL},
    {"qcow2", "QFI\xfb", NULL},
    {"lz4", "\x04\x22\x4d\x18", NULL},
    {"lzip", "LZIP", NULL},
    {"lzop", "\x89LZO", NULL},
    {"lzma", "\x5d", NULL},
    {"compress (.Z)", "\x1f\x9d", NULL},
    {"age", "age-encryption.org/", NULL},
    {"PGP", "-----BEGIN PGP", NULL},
};

static int read_more(struct decompressor *decompressor, struct err *err)
{
    if (decompressor->used == decompressor->length)
        decompressor->used = decompressor->length = 0;
    ssize_t got = read(decompressor->fd, decompressor->input + decompressor->length,
                       sizeof decompressor->input - decompressor->length);
    if (got < 0)
        return err_sys(err, "read the archive");
    decompressor->length += (size_t)got;
    decompressor->has_ended = got == 0;
    return 0;
}

int decompressor_open(int fd, struct decompressor **ret, struct err *err)
{
    struct decompressor *decompressor = *ret = xzalloc(sizeof *decompressor);
    decompressor->fd = fd;
    while (decompressor->length < TAR_BLOCK && !decompressor->has_ended)
        if (read_more(decompressor, err) < 0)
            return err_code(err);
    // A tar archive starts with a file's name, which may look like any magic number.
    if (tar_is_header(decompressor->input))
        return 0;
    for (size_t i = 0; i < ARRAY_LEN(formats); i++)
        if (memcmp(decompressor->input, formats[i].magic, strlen(formats[i].magic)) == 0)
            decompressor->format = &formats[i];
    if (decompressor->format && !decompressor->format->decode)
        return err_set(err, -EINVAL,
                       "it is in the %s format, and Orlop reads only tar, plain or with gzip, "
                       "zstd, xz or bzip2; unpack it first",
                       decompressor->format->name);
    return 0;
}

static int decode(struct decompressor *decompressor, void *bytes, size_t size, struct err *err)
{
    const char *name = decompressor->format->name;
    enum outcome outcome = decompressor->format->decode(decompressor, bytes, &size);
    decompressor->is_in_stream = outcome == GOING_ON;
    if (outcome == DAMAGED)
        return err_set(err, -EINVAL, "the archive is damaged (%s); copy it again", name);
    if (outcome == NEEDS_MORE)
        return err_set(err, -EINVAL,
                       "unpacking it takes more than 128 MiB of memory, or a rare feature of %s; "
                       "unpack it with %s, and pipe that in",
                       name, name);
    if (!size && decompressor->is_in_stream && decompressor->has_ended)
        return err_set(err, -EINVAL, "the archive is cut short; copy it again");
    return (int)size;
}

int decompressor_read(struct decompressor *decompressor, void *bytes, size_t size, struct err *err)
{
    for (;;) {
        if (decompressor->used == decompressor->length && !decompressor->has_ended &&
            read_more(decompressor, err) < 0)
            return err_code(err);
        const unsigned char *next = decompressor->input + decompressor->used;
        size_t available = decompressor->length - decompressor->used;
        if (!decompressor->format || (!available && !decompressor->is_in_stream)) {
            size = size < available ? size : available;
            memcpy(bytes, next, size);
            decompressor->used += size;
            return (int)size;
        }
        // Streams may follow each other, and bsdtar pads the last with zeros.
        if (!decompressor->is_in_stream && *next == 0) {
            decompressor->used++;
            continue;
        }
        int r = decode(decompressor, bytes, size, err);
        if (r != 0)
            return r;
    }
}

void decompressor_free(struct decompressor **decompressor)
{
    if (!*decompressor)
        return;
    ZSTD_freeDCtx((*decompressor)->zstd);
    lzma_end(&(*decompressor)->xz);
    BZ2_bzDecompressEnd(&(*decompressor)->bzip2);
    free(*decompressor);
    *decompressor = NULL;
}
