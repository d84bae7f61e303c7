// Verifies that a copy equals its source. This blocks.
#pragma once

#include "tree/copy_control.h"

// Succeeds if both trees have the same names, bytes, hard links and metadata, access times and
// SELinux labels aside. -EAGAIN names the first path that differs.
int tree_compare(int source_fd, int copy_fd, struct copy_control *control, struct err *err);
