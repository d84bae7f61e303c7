// Answers the reconcilers' questions to the store from a world's entries. The "wrap" lines of
// test_reconcilers.c route them here. Any other call into the store ends in a report from ASan.
#pragma once

#include "volume/volume.h"

enum { FAKE_STEADY_MS = 1000 * 1000 };

// Lives in the arena, and borrows the entries.
const struct volumes *fake_store_new(struct arena *arena, const struct json *entries);
// -ENOSPC for "ENOSPC", and so on for the few that rows use.
int fake_error_code(const char *name);
