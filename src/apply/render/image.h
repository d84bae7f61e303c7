// Container image references: NAME[:TAG][@DIGEST].
#pragma once

#include "codec/json.h"
#include "config/config.h"

// Absent parts are NULL.
struct image {
    const char *name, *tag, *digest;
};

struct image image_parse(struct arena *arena, const char *reference);
const char *image_format(struct arena *arena, struct image image);

// Reads a release payload's ImageStream into an object from tag name to reference.
int image_references_read(struct arena *arena, const char *path, struct json **ret,
                          struct err *err);
// The reference for a bundle's image: from `images` in the settings, else from `references` (which
// may be NULL), else `pinned`; and then moved to the mirror. Fails unless it is pinned. NULL
// for an image that has no default and was not given.
int image_choose(struct arena *arena, const struct config_bundles *settings,
                 const struct json *references, const struct json *pinned, const char **ret,
                 struct err *err);
