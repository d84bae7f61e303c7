// The embedded bundles, as their bundle.yaml files describe them.
#pragma once

#include "codec/json.h"

struct catalog {
    const struct json *files;   // see embedded.h
    const struct json *bundles; // each bundle.yaml, under its directory's name
};

struct catalog catalog_load(struct arena *arena);
// The name of the platform whose `field` ("infrastructure" or "providerID") starts `text`, or NULL.
const char *catalog_find_platform(const struct catalog *catalog, const char *field,
                                  const char *text);
// Fails for a name that is not a member of `known`, and lists those. `what` is, say, "bundle".
int catalog_check_name(const struct json *known, const char *what, const char *name,
                       struct err *err);
