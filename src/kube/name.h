// The rules for objects' names.
#pragma once

#include <stdbool.h>

#include "base/arena.h"

enum { KUBE_LONGEST_NAME = 253, KUBE_LONGEST_LABEL = 63 };

// A DNS label, as a namespace has.
bool kube_is_label_name(const char *text);
// A DNS subdomain, as most objects have.
bool kube_is_name(const char *text);
// At most `length` bytes of a valid name, cut so that they are one too.
const char *kube_name_prefix(struct arena *arena, const char *name, size_t length);
// "namespace/name", or the name alone: an object's key in its cache. NULL if the name is.
const char *kube_key(struct arena *arena, const char *namespace, const char *name);
