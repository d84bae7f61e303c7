// The values that a bundle declares, and those that the user gives for them.
#pragma once

#include "apply/render/catalog.h"
#include "config/config.h"

// Fails, naming the place, for a value that no bundle declares or that has the wrong type.
int values_check(const struct catalog *catalog, const struct config_bundles *settings,
                 struct err *err);
// Adds the bundle's values to `scope`, which holds the facts: each as given, else from its first
// `from` that is set, else its default. Fails if one that is required stays unset.
int values_resolve(struct arena *arena, const struct json *bundle,
                   const struct config_bundles *settings, struct json *scope, struct err *err);
