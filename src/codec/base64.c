#include "codec/base64.h"

#include <ctype.h>
#include <string.h>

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

bool base64_decode(const char *text, size_t length, struct buf *out)
{
    unsigned bits = 0, bit_count = 0;
    bool padded = false;
    for (size_t i = 0; i < length; i++) {
        padded |= text[i] == '=';
        if (text[i] == '=' || isspace((unsigned char)text[i]))
            continue;
        const char *digit = memchr(digits, text[i], sizeof digits - 1);
        if (!digit || padded)
            return false;
        bits = bits << 6 | (unsigned)(digit - digits);
        bit_count += 6;
        if (bit_count >= 8) {
            bit_count -= 8;
            buf_add_char(out, (char)(bits >> bit_count));
        }
    }
    return bit_count < 6;
}
