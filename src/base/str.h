// Strings and NULL-terminated string vectors. Everywhere here, NULL counts as empty.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "base/arena.h"
#include "base/buf.h"

static inline bool str_empty(const char *text)
{
    return !text || !*text;
}

static inline const char *str_or(const char *text, const char *fallback)
{
    return str_empty(text) ? fallback : text;
}

static inline bool str_eq(const char *a, const char *b)
{
    return strcmp(a ? a : "", b ? b : "") == 0;
}

// Returns what follows the prefix, or NULL if the text starts otherwise.
const char *str_after(const char *text, const char *prefix);
bool str_ends_with(const char *text, const char *suffix);
// Adds the text with control characters as \xNN, for logs and terminals.
void str_add_printable(struct buf *out, const char *text);
// The strings up to the first NULL, one after another. Several times as fast as arena_printf.
char *str_join(struct arena *arena, ...) __attribute__((sentinel, returns_nonnull));
// "1 volume" or "2 volumes".
const char *str_counted(struct arena *arena, long count, const char *noun);
// The candidate that `typed` is a likely misspelling of, or NULL.
const char *str_nearest(const char *typed, const char *const *candidates);
// Not a cryptographic hash: collisions can be crafted. Names of API objects are derived from it, so
// the function must never change.
uint64_t str_hash(const char *text);

size_t strv_length(const char *const *vector);
// Never NULL itself.
const char **strv_copy(struct arena *arena, const char *const *vector);
bool strv_contains(const char *const *vector, const char *text);
