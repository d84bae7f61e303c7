// Filling a new volume from a source of another type or filesystem, file by file.
#pragma once

#include "volume/ops/build.h"

// On the worker. `data_fd` is the new volume's directory, or its formatted image. Flushes it.
int convert_into(struct operation *operation, const struct build *build, int data_fd,
                 struct err *err);
