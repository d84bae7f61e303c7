// What a tree takes up, found by walking it. This blocks.
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "base/err.h"

struct tree_usage {
    int64_t bytes; // allocated, as du counts them: no holes, and hard links once
    int64_t inodes;
};

// Counts the folder itself, and leaves out what is mounted below it. `cancel` may be NULL.
int tree_measure(int dir_fd, const atomic_bool *cancel, struct tree_usage *ret, struct err *err);
