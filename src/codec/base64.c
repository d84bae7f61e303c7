#include "codec/base64.h"

static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

void base64_encode(const void *bytes, size_t size, struct buf *out)
{
    const unsigned char *input = bytes;
    for (size_t i = 0; i < size; i += 3) {
        size_t count = size - i < 3 ? size - i : 3;
        unsigned group = 0;
        for (size_t j = 0; j < 3; j++)
            group = group << 8 | (j < count ? input[i + j] : 0);
        for (size_t j = 0; j < 4; j++)
            buf_add_char(out, (char)(j <= count ? digits[group >> (18 - 6 * j) & 63] : '='));
    }
}
