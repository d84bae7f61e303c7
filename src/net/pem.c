#include "net/pem.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

bool base64_decode(const char *text, size_t length, struct buf *out)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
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

int pem_next(const char **cursor, struct pem_block *block)
{
    static const char begin[] = "-----BEGIN ", dashes[] = "-----";
    buf_free(&block->der);
    const char *label = strstr(*cursor, begin);
    if (!label)
        return 0;
    label += strlen(begin);
    const char *body = strstr(label, dashes);
    const char *end = body ? strstr(body + strlen(dashes), "-----END ") : NULL;
    if (!end)
        return -EINVAL;
    snprintf(block->label, sizeof block->label, "%.*s", (int)(body - label), label);
    body += strlen(dashes);
    *cursor = end;
    return base64_decode(body, (size_t)(end - body), &block->der) && block->der.length ? 1
                                                                                       : -EINVAL;
}
