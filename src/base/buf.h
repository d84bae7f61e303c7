// A growing byte buffer. A zeroed one is empty; once written to, `data` ends in a NUL.
#pragma once

#include "base/memory.h"

struct buf {
    char *data;
    size_t length, capacity;
};

// Returns room for `size` more bytes; buf_commit then counts those that were filled.
char *buf_reserve(struct buf *buf, size_t size);
void buf_commit(struct buf *buf, size_t size);
void buf_add(struct buf *buf, const void *bytes, size_t size);
void buf_add_text(struct buf *buf, const char *text);
void buf_add_char(struct buf *buf, char c);
void buf_printf(struct buf *buf, const char *format, ...) PRINTF(2, 3);
// Drops the first `size` bytes. A buffer that becomes empty gives its memory back.
void buf_consume(struct buf *buf, size_t size);
// Never NULL.
const char *buf_text(const struct buf *buf);
// Hands the bytes to the caller, who frees them, and leaves the buffer empty. Never NULL.
char *buf_take(struct buf *buf);
void buf_free(struct buf *buf);

#define auto_buf __attribute__((cleanup(buf_free)))
