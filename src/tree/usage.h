// What a tree takes up, found by walking it. This blocks.
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/err.h"

struct tree_usage {
    int64_t bytes; // allocated, as du counts them: no holes, and hard links once
    int64_t inodes;
};

// Counts the directory itself, and leaves out what is mounted below it. `cancel` may be NULL.
int tree_measure(int dir_fd, const atomic_bool *cancel, struct tree_usage *ret, struct err *err);

// Whether the tree has no more than this. It stops looking at the limit; a failure counts as no.
bool tree_is_within(int root_fd, int64_t most_bytes, int64_t most_entries);
