// The document tree that JSON and YAML are read into and written from. Nodes live in an arena.
// Every reader takes NULL, or a node of another type, as "absent".
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/arena.h"
#include "base/buf.h"
#include "base/err.h"

enum { JSON_MAX_DEPTH = 100, JSON_LAZY_FROM_BYTES = 64 * 1024 };

enum json_type { JSON_NULL, JSON_BOOL, JSON_NUMBER, JSON_STRING, JSON_ARRAY, JSON_OBJECT };

struct json {
    enum json_type type;
    unsigned line;             // in a YAML source; else 0
    const char *key;           // of an object's member
    const char *text;          // a string's value, or the literal of a number or boolean
    size_t length;             // of `text`, which may hold NULs; or the number of children
    struct json *next;         // sibling
    struct json *first, *last; // see json_parse_lazily before reading these directly
};

// Reads exactly one JSON value, strictly. The tree does not point into `text`. Of duplicate keys,
// lookups find the first.
int json_parse(struct arena *arena, const char *text, size_t length, struct json **ret,
               struct err *err);
// Like json_parse, but for a long text it builds a container's children only when they are first
// read, through json_first or a function here. Parts that are never read take no memory. The tree
// is for reading only, and points at `arena` and into `text`, which a NUL must follow. json_copy
// gives an ordinary one.
int json_parse_lazily(struct arena *arena, const char *text, size_t length, struct json **ret,
                      struct err *err);

// json_parse for text that Orlop wrote itself. NULL if it is NULL or not JSON.
struct json *json_parse_or_null(struct arena *arena, const char *text);

// Compact. Bytes that are not UTF-8 become U+FFFD, so the result is always valid.
void json_write(struct buf *out, const struct json *value);
// Indented by two spaces, with a final newline.
void json_write_pretty(struct buf *out, const struct json *value);
void json_write_string(struct buf *out, const char *text, size_t length);
// Whether writing would keep every byte.
bool json_is_utf8(const char *text, size_t length);
char *json_text(struct arena *arena, const struct json *value);

struct json *json_member(const struct json *object, const char *key);
// Follows member names separated by dots; "" is the value itself.
struct json *json_get(const struct json *value, const char *path);
const char *json_get_string(const struct json *value, const char *path);
int64_t json_get_int(const struct json *value, const char *path, int64_t fallback);
bool json_get_bool(const struct json *value, const char *path);
// The strings of an array as a NULL-terminated vector; never NULL itself.
const char **json_get_strings(struct arena *arena, const struct json *value, const char *path);
// Members compare in any order.
bool json_equal(const struct json *a, const struct json *b);

static inline const char *json_string(const struct json *value)
{
    return value && value->type == JSON_STRING ? value->text : NULL;
}

static inline bool json_is(const struct json *value, enum json_type type)
{
    return value && value->type == type;
}

// For json_first alone.
struct json *json_make_children(struct json *container);

static inline struct json *json_first(const struct json *container)
{
    if (!container)
        return NULL;
    return container->last == container ? json_make_children(container->last) : container->first;
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define JSON_FOREACH(child, container)                                                             \
    for (struct json *child = json_first(container); child; child = child->next)
// NOLINTEND(bugprone-macro-parentheses)

// Builds a value from a template: JSON in which keys and one-word strings need no quotes, other
// strings take single quotes, and arguments stand for keys (%s) or values:
//   %s string   %ld int64_t   %d boolean   %p node, copied
// A NULL string or node leaves its member or element out. Arguments are never parsed.
//   json_build(arena, "{kind: Event, metadata: {name: %s}, count: %ld}", name, count)
struct json *json_build(struct arena *arena, const char *template, ...) PRINTF(2, 3);
struct json *json_new(struct arena *arena, enum json_type type);
struct json *json_new_string(struct arena *arena, const char *text, size_t length);
// An array from a NULL-terminated vector.
struct json *json_new_strings(struct arena *arena, const char *const *vector);
struct json *json_copy(struct arena *arena, const struct json *value);
// These take `child`, which must not be in a container yet. json_set borrows `key`, replaces a
// member of that name in place, and with a NULL child removes it.
void json_append(struct json *container, struct json *child);
void json_set(struct json *object, const char *key, struct json *child);
