// What `status` and `doctor` say of a default StorageClass that is not Orlop's. Pure.
#pragma once

#include "base/arena.h"
#include "model/kinds.h"

bool class_is_default(const struct storage_class *class);
// How to give the default to Orlop, in a way that outlasts the next start of the distribution.
const char *default_class_remedy(struct arena *arena, const struct storage_class *other);
