#include "base/arena.h"

#include <stdint.h>
#include <stdio.h>
#include <string.h>

enum { FIRST_BLOCK = 1000, LARGEST_BLOCK = 256 * 1024, ALIGNMENT = 8 };

// AddressSanitizer sees an overrun only if each allocation has a block of its exact size.
#ifdef __SANITIZE_ADDRESS__
enum { IS_SANITIZED = 1 };
#else
enum { IS_SANITIZED = 0 };
#endif

struct arena_block {
    struct arena_block *older;
    size_t size, used;
    uint64_t bytes[];
};

static void add_block(struct arena *arena, size_t needed)
{
    size_t size = arena->newest ? arena->newest->size * 2 : FIRST_BLOCK;
    if (size > LARGEST_BLOCK)
        size = LARGEST_BLOCK;
    if (size < needed)
        size = needed;
    size = IS_SANITIZED ? needed : size;
    struct arena_block *block = xmalloc(sizeof *block + size);
    *block = (struct arena_block){.older = arena->newest, .size = size};
    arena->newest = block;
}

void *arena_alloc(struct arena *arena, size_t size)
{
    size = IS_SANITIZED ? size : (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    if (IS_SANITIZED || !arena->newest || arena->newest->size - arena->newest->used < size)
        add_block(arena, size);
    char *memory = (char *)arena->newest->bytes + arena->newest->used;
    arena->newest->used += size;
    return memset(memory, 0, size);
}

char *arena_strdup(struct arena *arena, const char *text)
{
    return text ? arena_strndup(arena, text, strlen(text)) : NULL;
}

char *arena_strndup(struct arena *arena, const char *text, size_t length)
{
    char *copy = arena_alloc(arena, length + 1);
    return length ? memcpy(copy, text, length) : copy;
}

char *arena_vprintf(struct arena *arena, const char *format, va_list args)
{
    va_list measured;
    va_copy(measured, args);
    size_t size = (size_t)vsnprintf(NULL, 0, format, measured) + 1;
    va_end(measured);
    char *text = arena_alloc(arena, size);
    vsnprintf(text, size, format, args);
    return text;
}

char *arena_printf(struct arena *arena, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *text = arena_vprintf(arena, format, args);
    va_end(args);
    return text;
}

void arena_free(struct arena *arena)
{
    while (arena->newest) {
        struct arena_block *block = arena->newest;
        arena->newest = block->older;
        free(block);
    }
}
