// What an apply changes in an object, for a person to read.
#pragma once

#include "codec/json.h"

// An array of lines, "- PATH: OLD" and "+ PATH: NEW"; empty if nothing changes but the status and
// the server's own bookkeeping. `old` may be NULL. A Secret's values show as "(hidden)".
struct json *diff_objects(struct arena *arena, const struct json *old, const struct json *new);
