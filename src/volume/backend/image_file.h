// What the back ends share whose data is one preallocated file behind a loop device. These block.
#pragma once

#include "volume/backend/backend.h"

// For the members begin_data, finish_data and grow of a struct backend.
int image_file_begin(const struct new_item *item, struct err *err);
int image_file_finish(const struct new_item *item, struct err *err);
// After -ENOSPC the file's size is as before.
int image_file_grow(struct operation *operation, struct record *volume, int image_fd,
                    struct err *err);

// Finds the mounts of the volume that is being measured, and checks the measurement's path.
int image_file_find_measured(struct measurement *measurement, int image_fd,
                             const struct mount_entry ***ret, struct err *err);
