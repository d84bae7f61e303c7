#include "net/tls/pem.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "codec/base64.h"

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
