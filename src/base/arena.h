// Many allocations with one lifetime. A zeroed arena is empty; one thread uses it at a time.
#pragma once

#include <stdarg.h>

#include "base/memory.h"

struct arena {
    struct arena_block *newest;
};

// The memory is zeroed and aligned for any type that Orlop uses.
void *arena_alloc(struct arena *arena, size_t size) __attribute__((returns_nonnull));
// NULL gives NULL.
char *arena_strdup(struct arena *arena, const char *text);
// Copies exactly `length` bytes and adds a NUL.
char *arena_strndup(struct arena *arena, const char *text, size_t length)
    __attribute__((returns_nonnull));
char *arena_printf(struct arena *arena, const char *format, ...) PRINTF(2, 3)
    __attribute__((returns_nonnull));
char *arena_vprintf(struct arena *arena, const char *format, va_list args) PRINTF(2, 0)
    __attribute__((returns_nonnull));
// Leaves the arena empty and usable.
void arena_free(struct arena *arena);

#define ARENA_NEW(arena, type) ((type *)arena_alloc(arena, sizeof(type)))
#define auto_arena __attribute__((cleanup(arena_free)))
