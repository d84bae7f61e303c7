// Adds shared settings to an object that has settings of its own.
#pragma once

#include "codec/json.h"

// Copies what `object` lacks: the members of mappings at any depth, and the elements of lists.
// Where both have a scalar, the object's stays. `extra` may be NULL.
void object_extend(struct arena *arena, struct json *object, const struct json *extra);
