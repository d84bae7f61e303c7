// The types of unquoted scalars, by kubectl's rules: YAML 1.1 without times and base 60.
#pragma once

#include "codec/json.h"

// Numbers and booleans come back in their JSON spelling: 0755 as 493, 1e3 as 1000, yes as true.
// NULL for infinity and NaN, which JSON cannot hold.
struct json *yaml_scalar_resolve(struct arena *arena, const char *text);
