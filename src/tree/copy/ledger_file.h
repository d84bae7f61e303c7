// A finished copy's ledger in a file, from which the next copy learns what has not changed since.
// It is a cache: it is not flushed, a part of it is as true as the whole, and failures are ignored.
#pragma once

#include "tree/copy/ledger.h"

// The caller has made sure that no worker uses the ledger.
void ledger_save(struct ledger *ledger, const struct ledger_file *file);
// False if there is no such file, or it has another key.
bool ledger_load(struct ledger *ledger, const struct ledger_file *file);
