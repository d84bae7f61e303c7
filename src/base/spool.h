// A byte buffer of any size: its end is in memory, and the rest in a scratch file (scratch.h). A
// zeroed one is empty.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/buf.h"

enum { SPOOL_MEMORY_BYTES = 640 * 1024 };

struct spool {
    size_t memory_bytes; // how much stays in memory; 0 means SPOOL_MEMORY_BYTES
    struct buf tail, view;
    int64_t spilled_bytes;
    int fd; // 0 until it has spilled
};

// A part of a spool.
struct span {
    struct spool *spool;
    int64_t offset, size;
};

static inline int64_t spool_size(const struct spool *spool)
{
    return spool->spilled_bytes + (int64_t)spool->tail.length;
}

// From `offset` to the end.
struct span spool_from(struct spool *spool, int64_t offset);
// As buf_reserve and buf_commit.
void *spool_reserve(struct spool *spool, size_t size);
void spool_commit(struct spool *spool, size_t size);
void spool_add(struct spool *spool, const void *bytes, size_t size);
void spool_add_text(struct spool *spool, const char *text);
// The bytes, which must exist. They are valid until the next call on this spool.
const void *spool_view(struct spool *spool, int64_t offset, size_t size);
// Keeps the memory for the next use.
void spool_truncate(struct spool *spool, int64_t size);
void spool_free(struct spool *spool);

// Takes up to `most` bytes off the start of the span, as spool_view gives them. NULL at its end.
const void *span_take(struct span *span, size_t most, size_t *ret_size);
// Takes one record of a fixed size. False at the end.
bool span_take_record(struct span *span, void *record, size_t size);

#define auto_spool __attribute__((cleanup(spool_free)))
