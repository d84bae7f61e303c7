// The table of back ends. A new type of volume is one file beside this one, which defines a struct
// backend, and one row here. A request that names no type gets the first row of its volume mode.
#pragma once

#include "volume/backend/backend.h"

// clang-format off
#define BACKENDS(ROW)      \
    ROW(directory_backend) \
    ROW(image_backend)     \
    ROW(raw_block_backend)
// clang-format on

#define BACKEND_DECLARATION(name) extern const struct backend name;
#define BACKEND_POINTER(name) &(name),

BACKENDS(BACKEND_DECLARATION)

// NULL-terminated.
extern const struct backend *const backends[];
