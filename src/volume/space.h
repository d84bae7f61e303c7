// Who may take how much of the store's filesystem. On the loop, unless noted.
#pragma once

#include "volume/state.h"

// -ENOSPC, with the figures and the remedy, unless a volume of the type may take `bytes` more.
int space_admit(struct volumes *volumes, enum volume_type type, int64_t bytes, struct err *err);
// -ENOSPC if the filesystem has less free than the reserve. Any thread may ask.
int space_check_reserve(const struct volumes *volumes, struct err *err);
