#include "base/str.h"

#include <ctype.h>

const char *str_after(const char *text, const char *prefix)
{
    size_t length = strlen(prefix);
    return text && strncmp(text, prefix, length) == 0 ? text + length : NULL;
}

bool str_ends_with(const char *text, const char *suffix)
{
    size_t length = text ? strlen(text) : 0, suffix_length = strlen(suffix);
    return text && length >= suffix_length && strcmp(text + length - suffix_length, suffix) == 0;
}

void str_add_printable(struct buf *out, const char *text)
{
    for (; text && *text; text++) {
        unsigned char c = *text;
        if (c < 0x20 || c == 0x7f)
            buf_printf(out, "\\x%02x", c);
        else
            buf_add_char(out, *text);
    }
}

char *str_join(struct arena *arena, ...)
{
    va_list parts;
    size_t size = 1;
    va_start(parts, arena);
    for (const char *part; (part = va_arg(parts, const char *));)
        size += strlen(part);
    va_end(parts);
    char *joined = arena_alloc(arena, size), *end = joined;
    va_start(parts, arena);
    for (const char *part; (part = va_arg(parts, const char *));)
        end = stpcpy(end, part);
    va_end(parts);
    return joined;
}

enum { LONGEST_WORD = 63 };

// Levenshtein distance, ignoring case; `b` has at most LONGEST_WORD characters.
static size_t edit_distance(const char *a, const char *b)
{
    size_t row[LONGEST_WORD + 1] = {0}, length = strlen(b);
    for (size_t j = 0; j <= length; j++)
        row[j] = j;
    for (; *a; a++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= length; j++) {
            size_t replace =
                diagonal + (tolower((unsigned char)*a) != tolower((unsigned char)b[j - 1]));
            size_t add_or_drop = (row[j] < row[j - 1] ? row[j] : row[j - 1]) + 1;
            diagonal = row[j];
            row[j] = replace < add_or_drop ? replace : add_or_drop;
        }
    }
    return row[length];
}

const char *str_nearest(const char *typed, const char *const *candidates)
{
    if (!typed || strlen(typed) > LONGEST_WORD)
        return NULL;
    const char *nearest = NULL;
    size_t best = strlen(typed) / 3 + 2;
    for (; candidates && *candidates; candidates++) {
        size_t distance = edit_distance(*candidates, typed);
        if (distance < best) {
            best = distance;
            nearest = *candidates;
        }
    }
    return nearest;
}

uint64_t str_hash(const char *text)
{
    uint64_t value = 14695981039346656037ULL; // FNV-1a
    for (; text && *text; text++)
        value = (value ^ (unsigned char)*text) * 1099511628211ULL;
    return value ^ (value >> 32);
}

size_t strv_length(const char *const *vector)
{
    size_t length = 0;
    while (vector && vector[length])
        length++;
    return length;
}

const char **strv_copy(struct arena *arena, const char *const *vector)
{
    size_t count = strv_length(vector);
    const char **copy = arena_alloc(arena, (count + 1) * sizeof *copy);
    for (size_t i = 0; i < count; i++)
        copy[i] = arena_strdup(arena, vector[i]);
    return copy;
}

bool strv_contains(const char *const *vector, const char *text)
{
    for (; vector && *vector; vector++)
        if (str_eq(*vector, text))
            return true;
    return false;
}

const char *str_counted(struct arena *arena, long count, const char *noun)
{
    return arena_printf(arena, "%ld %s%s", count, noun, count == 1 ? "" : "s");
}
