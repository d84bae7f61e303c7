// What a copy of a tree would take from its budget, found without writing anything. This blocks.
#pragma once

#include "tree/copy/copy.h"

// `previous_fd` is as in tree_copy_options. Reads the files that may be equal to the previous
// copy's, unless its ledger vouches for them. Fails as a pass would on a mount or a nested
// subvolume. `cancel` may be NULL.
int tree_copy_cost(int source_fd, int previous_fd, const struct ledger_file *ledger, bool reflinks,
                   const atomic_bool *cancel, int64_t *ret_bytes, struct err *err);
