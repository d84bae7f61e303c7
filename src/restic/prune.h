// Deletes what no backup uses. At every moment each used blob is in a pack that an index has: new
// packs are written first, then new indexes; then the old indexes go, and last the old packs.
#pragma once

#include "restic/repository.h"

struct prune_result {
    int64_t deleted_packs, repacked_packs, freed_bytes;
};

// Under an exclusive lock, after mark_tree has succeeded for every snapshot of the repository.
// `packs` is the list with which the index was compared. Load the index again afterwards.
// `is_full` is for a second try after -ENOSPC, with the same *ret: it repacks only what is damaged.
int prune_packs(struct repository *repository, struct span packs, bool is_full,
                struct prune_result *ret, struct err *err);
