#include "base/buf.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

char *buf_reserve(struct buf *buf, size_t size)
{
    size_t needed = buf->length + size + 1;
    if (!buf->data || needed > buf->capacity) {
        size_t grown = buf->capacity + buf->capacity / 2 + 64;
        buf->capacity = needed > grown ? needed : grown;
        buf->data = xrealloc(buf->data, buf->capacity);
        buf->data[buf->length] = '\0';
    }
    return buf->data + buf->length;
}

void buf_commit(struct buf *buf, size_t size)
{
    buf->length += size;
    buf->data[buf->length] = '\0';
}

void buf_add(struct buf *buf, const void *bytes, size_t size)
{
    char *room = buf_reserve(buf, size);
    if (size)
        memcpy(room, bytes, size);
    buf_commit(buf, size);
}

void buf_add_text(struct buf *buf, const char *text)
{
    buf_add(buf, text, strlen(text));
}

void buf_add_char(struct buf *buf, char c)
{
    *buf_reserve(buf, 1) = c;
    buf_commit(buf, 1);
}

void buf_printf(struct buf *buf, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, args);
    va_end(args);
    va_start(args, format);
    vsnprintf(buf_reserve(buf, size), size + 1, format, args);
    va_end(args);
    buf_commit(buf, size);
}

void buf_consume(struct buf *buf, size_t size)
{
    if (size >= buf->length) {
        buf_free(buf);
        return;
    }
    buf->length -= size;
    memmove(buf->data, buf->data + size, buf->length + 1);
}

const char *buf_text(const struct buf *buf)
{
    return buf->data ? buf->data : "";
}

char *buf_take(struct buf *buf)
{
    char *data = buf->data ? buf->data : xzalloc(1);
    *buf = (struct buf){0};
    return data;
}

void buf_free(struct buf *buf)
{
    free(buf->data);
    *buf = (struct buf){0};
}
