// One version of a backing object, as files. Never changes, so workers may read it; references
// are taken and dropped on the loop.
#pragma once

#include "share/kinds.h"

enum { SHARE_MAX_KEYS = 2048, SHARE_MAX_BYTES = 1 << 20 };

struct share_file {
    const char *name, *bytes;
    size_t size;
};

struct share_content {
    struct arena arena;
    unsigned references;
    uint32_t origin; // see share_origin
    struct share_file *files;
    size_t count;
};

// Tells backing objects apart by namespace and name. Never 0.
uint32_t share_origin(const char *namespace, const char *name);

// Refuses a key that is not a plain file name, and an object beyond the limits. No error holds a
// value.
int share_content_new(const struct backing_object *object, struct share_content **ret,
                      struct err *err);
struct share_content *share_content_hold(struct share_content *content);
// Takes NULL.
void share_content_drop(struct share_content *content);
