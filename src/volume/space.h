// Who may take how much of the store's filesystem. On the loop, unless noted.
#pragma once

#include "volume/state.h"

// -ENOSPC, with the figures and the remedy, unless a volume of the type may take `bytes` more.
int space_admit(struct volumes *volumes, enum volume_type type, int64_t bytes, struct err *err);
// -ENOSPC if the filesystem has less free than the reserve. Any thread may ask.
int space_check_reserve(const struct volumes *volumes, struct err *err);
// Adds the item to the sums behind volumes_space, with `sign` 1, or takes it out, with -1. Its
// record and its used_bytes may change only while it is out.
void space_count(struct volumes *volumes, const struct item *item, int sign);
