// The values of objects while a build changes them. Kustomize edits YAML and not data, and that
// shows: a number that patches a quoted string becomes a string, and the annotation 1.10 stays
// "1.10". So until value_settle, a scalar's text is its spelling, and its `line` holds its style.
//
// Kustomize also puts one and the same node wherever it adds a label, so a later change to one
// place reaches them all. Such twins form a ring through `last`.
#pragma once

#include "apply/kustomize/build.h"
#include "codec/yaml.h"

// Beside YAML_FOLDED and YAML_IN_FLOW. An untyped scalar takes the type of any text that it gets.
enum { VALUE_QUOTED = 1 << 30, VALUE_UNTYPED = 1 << 29 };

enum settling {
    SETTLE_AS_ITEM, // as if decoded, and written as JSON, where all text is quoted
    SETTLE_AS_JSON, // the same, but written as YAML before
    SETTLE_AS_YAML, // as if converted back from JSON
    SETTLE_FINALLY, // an ordinary tree
};

static inline bool value_is_scalar(const struct json *value)
{
    return value && value->type < JSON_ARRAY;
}

bool value_is_absent(const struct json *value); // NULL or null
// Never NULL.
const char *value_text(const struct json *value);
const char *value_text_of(struct build *build, const struct json *object, const char *key);
struct json *value_member(struct build *build, const struct json *object, const char *key);
// The mapping under `key`, which is made if it is absent.
struct json *value_mapping(struct build *build, struct json *object, const char *key);
bool value_equal(struct build *build, const struct json *a, const struct json *b);
// The type that this text has without quotes.
enum json_type value_plain_type(struct build *build, const char *text);

struct json *value_new(struct build *build, enum json_type type);
// Both borrow the text.
struct json *value_new_bytes(struct build *build, const char *text, size_t length);
struct json *value_new_text(struct build *build, const char *text);
// `depth` is how deep in an object the copy will lie.
struct json *value_copy(struct build *build, const struct json *value, size_t depth);
// Overwrites `value` and its twins, which stay quoted or not. Takes the children of `source`.
void value_assign(struct build *build, struct json *value, const struct json *source);
// Like json_set.
void value_put(struct build *build, struct json *object, const char *key, struct json *value);
// Assigns to the member, or adds it.
void value_set_text(struct build *build, struct json *object, const char *key, const char *text);
// Sorts the members of all mappings by their keys.
void value_sort(struct build *build, struct json *value);

// For a key without quotes.
void value_check_key(struct build *build, const char *key);
// Gives a tree from yaml_read_verbatim kustomize's types, which are those of YAML 1.2.
void value_import(struct build *build, struct json *value);
// A tree of only resources, namespace and images was built before Orlop followed kustomize's YAML.
// So that an upgrade changes no data, its dates, blocks and booleans keep their meaning, with a
// note.
void value_settle(struct build *build, struct json *value, enum settling how);
