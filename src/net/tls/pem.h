// The PEM armour around certificates and keys.
#pragma once

#include "base/buf.h"

struct pem_block {
    char label[48]; // "CERTIFICATE"
    struct buf der; // the caller frees it
};

// Reads the next block at or after *cursor into `block`, replacing what that held. Text between
// blocks is skipped. Returns 1, 0 at the end, or -EINVAL for a damaged or encrypted block.
int pem_next(const char **cursor, struct pem_block *block);
