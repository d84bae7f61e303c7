// API objects as C structs. A kind's table names the fields in use; the rest is never kept.
#pragma once

#include "codec/json.h"

// The first member of every kind's struct.
struct kube_object {
    const char *key; // "namespace/name", or the name alone
    const char *namespace, *name, *uid;
    const char *resource_version;
    const char *const *finalizers; // NULL-terminated
    int64_t created_ns;
    bool terminating;
};

// An absent field leaves NULL, 0 or false.
enum kube_field_type {
    KUBE_STRING,   // const char *
    KUBE_STRINGS,  // const char *const *, NULL-terminated
    KUBE_JSON,     // const char *: the subtree as compact JSON text
    KUBE_BOOL,     // bool: true, or the string "true"
    KUBE_PRESENT,  // bool: there, and not null
    KUBE_INT,      // int64_t
    KUBE_QUANTITY, // int64_t, bytes
    KUBE_TIME,     // int64_t, nanoseconds
};

struct kube_field {
    size_t offset;
    enum kube_field_type type;
    const char *path;   // for json_get
    const char *member; // if set, that member of the path's value: label keys hold dots
    // If set, picks the value from the above, for what no path can reach.
    const struct json *(*select)(const struct json *value);
    // If set, makes the value from the above, for what the object has in no one place.
    const struct json *(*derive)(struct arena *arena, const struct json *value);
};

struct kube_kind {
    const char *api_version, *kind, *plural;
    size_t size; // of the struct
    const struct kube_field *fields;
    size_t field_count;
};

// One allocation that holds the struct and all its strings; free() it. NULL if it has no name.
struct kube_object *kube_object_decode(const struct kube_kind *kind, const struct json *source);
// Whether all that is kept is the same, the resource version aside.
bool kube_object_equal(const struct kube_kind *kind, const struct kube_object *a,
                       const struct kube_object *b);
// The resource version of an object or a list as the number that it is; 0 if it has none.
uint64_t kube_version_of(const struct json *source);
