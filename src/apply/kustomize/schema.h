// What kustomize knows of Kubernetes' schema: which kinds have no namespace, and which lists a
// strategic merge patch merges, by which keys.
#pragma once

#include <stdbool.h>

struct schema_kind {
    char type; // for schema_field; 0 if the kind is not known
    bool cluster_wide;
};

struct schema_field {
    char type;           // of the value, or of a list's elements; 0 if no list below it is merged
    bool merged;         // if it is a list
    const char *keys[2]; // of a merged list; none if its elements are scalars
};

struct schema_kind schema_kind(const char *api_version, const char *kind);
struct schema_field schema_field(char type, const char *name);
