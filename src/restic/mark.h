// Finds what a backup needs, with the index loaded and compared with the packs.
#pragma once

#include "restic/repository.h"

// Flags one copy of each of the tree's blobs as used, and adds it to its pack's used bytes. It
// reads every tree once, and a data blob if that has several copies or lies in a damaged pack.
// -EBADMSG at the first blob that is lost.
int mark_tree(struct repository *repository, const struct digest *tree, struct err *err);
