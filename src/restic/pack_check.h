// Reads a whole pack, with the index loaded.
#pragma once

#include "restic/index.h"

// -EBADMSG unless its hash is its name, its header agrees with the index, and every blob is whole.
int pack_check(struct repository *repository, const struct pack *pack, struct err *err);
