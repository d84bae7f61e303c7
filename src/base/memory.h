// Heap allocation that cannot fail: a process that is out of memory exits, and systemd restarts it.
#pragma once

#include <stddef.h>
#include <stdlib.h>

#define ARRAY_LEN(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))
#define PRINTF(format_index, first_arg) __attribute__((format(printf, format_index, first_arg)))

void *xmalloc(size_t size) __attribute__((returns_nonnull));
void *xzalloc(size_t size) __attribute__((returns_nonnull));
void *xrealloc(void *memory, size_t size) __attribute__((returns_nonnull));
// NULL gives NULL.
char *xstrdup(const char *text);
char *xprintf(const char *format, ...) PRINTF(1, 2) __attribute__((returns_nonnull));

static inline void free_indirect(void *pointer)
{
    free(*(void **)pointer);
}
#define auto_free __attribute__((cleanup(free_indirect)))
