// What a claim is to be restored or cloned from.
#pragma once

#include "controllers/view.h"

struct origin {
    enum item_kind kind;
    const char *id;
    const char *store; // may be NULL for a hand-written PersistentVolume of another node
};

// For a claim that restores a snapshot or clones a claim. An error says why that cannot be now.
int origin_find(const struct view *view, const struct claim *claim, struct origin *ret,
                struct err *err);
