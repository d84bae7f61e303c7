// Names that are safe as directory names. Pure.
#pragma once

#include <stdbool.h>

#include "base/arena.h"

// The name itself where that is safe and short enough for a CSI handle; else a hash of it.
const char *item_id_for(struct arena *arena, const char *name);
bool store_id_is_valid(const char *text);
// SHA-256, as 64 hexadecimal digits.
const char *hash_in_hex(struct arena *arena, const char *text);
