// What export.c, import.c and rollback.c share.
#pragma once

#include "volume/ops/build.h"
#include "volume/transfer.h"

// On the loop: ties the two together, and starts the operation.
void transfer_start(struct operation *operation, struct transfer *transfer,
                    struct volume_waiter waiter);
void transfer_enter_phase(struct transfer *transfer, const char *phase, int64_t total_bytes);
