// Drops the unwanted parts of a JSON object as its text arrives, so that they cost no memory.
#pragma once

#include "codec/json.h"

// Which parts of a value are wanted. It applies to each element of an array. A zeroed one wants
// nothing. Of two rules about one part, the later wins.
struct json_fields {
    const char *name;
    size_t name_length;
    bool wants_others; // the members that have no entry
    struct json_fields *first, *next;
};

// All three borrow their strings.
// The entry for a path as json_get takes it, which is made if need be.
struct json_fields *json_fields_at(struct arena *arena, struct json_fields *fields,
                                   const char *path);
// Wants the whole value at the path or, unless `member` is NULL, that member of it.
void json_fields_want(struct arena *arena, struct json_fields *fields, const char *path,
                      const char *member);
// Rules are separated by spaces: "*" wants everything, "a.b" a value, "a[b.c]" a member whose name
// holds dots, and "-a.b" takes a value out again.
void json_fields_add(struct arena *arena, struct json_fields *fields, const char *rules);

enum { JSON_TRIM_LEVELS = 12 }; // what lies deeper in a wanted value is all wanted

// Zero it, and set the first member.
struct json_trimmer {
    const struct json_fields *fields; // of the next value; NULL wants everything
    struct buf text;                  // what is kept; the caller frees it
    bool ended;

    bool in_string, string_has_escape, string_has_nul;
    unsigned char escape_left;
    size_t depth, skipped_depth, string_start;
    const struct json_fields *levels[JSON_TRIM_LEVELS];
};

// Takes bytes, from an opening bracket up to the one that closes it, and returns how many. It also
// drops the valid JSON that json_parse would refuse: the contents of containers at JSON_MAX_DEPTH,
// and members with a NUL in their name. Nothing is checked here.
size_t json_trim(struct json_trimmer *trimmer, const char *bytes, size_t size);
