#include "base/spool.h"

#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/scratch.h"

struct span spool_from(struct spool *spool, int64_t offset)
{
    return (struct span){spool, offset, spool_size(spool) - offset};
}

void *spool_reserve(struct spool *spool, size_t size)
{
    struct buf *tail = &spool->tail;
    size_t most = spool->memory_bytes ? spool->memory_bytes : SPOOL_MEMORY_BYTES;
    if (tail->length && tail->length + size > most) {
        spool->fd = spool->fd ? spool->fd : scratch_open();
        scratch_write(spool->fd, tail->data, tail->length, spool->spilled_bytes);
        spool->spilled_bytes = spool_size(spool);
        tail->length = 0;
    }
    return buf_reserve(tail, size);
}

void spool_commit(struct spool *spool, size_t size)
{
    buf_commit(&spool->tail, size);
}

void spool_add(struct spool *spool, const void *bytes, size_t size)
{
    memcpy(spool_reserve(spool, size), bytes, size);
    spool_commit(spool, size);
}

void spool_add_text(struct spool *spool, const char *text)
{
    spool_add(spool, text, strlen(text));
}

const void *spool_view(struct spool *spool, int64_t offset, size_t size)
{
    if (offset >= spool->spilled_bytes)
        return buf_text(&spool->tail) + (offset - spool->spilled_bytes);
    char *view = buf_reserve(&spool->view, size);
    size_t on_disk = MIN(size, (size_t)(spool->spilled_bytes - offset));
    scratch_read(spool->fd, view, on_disk, offset);
    memcpy(view + on_disk, buf_text(&spool->tail), size - on_disk);
    return view;
}

void spool_truncate(struct spool *spool, int64_t size)
{
    spool->spilled_bytes = MIN(spool->spilled_bytes, size);
    spool->tail.length = (size_t)(size - spool->spilled_bytes);
}

void spool_free(struct spool *spool)
{
    buf_free(&spool->tail);
    buf_free(&spool->view);
    if (spool->fd)
        close(spool->fd);
    *spool = (struct spool){.memory_bytes = spool->memory_bytes};
}

const void *span_take(struct span *span, size_t most, size_t *ret_size)
{
    size_t size = *ret_size = MIN(most, (size_t)span->size);
    const void *bytes = size ? spool_view(span->spool, span->offset, size) : NULL;
    span->offset += (int64_t)size;
    span->size -= (int64_t)size;
    return bytes;
}

bool span_take_record(struct span *span, void *record, size_t size)
{
    if (span->size < (int64_t)size)
        return false;
    const void *bytes = span_take(span, size, &size);
    if (bytes)
        memcpy(record, bytes, size);
    return bytes != NULL;
}
