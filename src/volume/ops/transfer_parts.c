#include "volume/ops/transfer_parts.h"

void transfer_start(struct operation *operation, struct transfer *transfer,
                    struct volume_waiter waiter)
{
    transfer->cancel = &operation->cancel;
    transfer->control.cancel = &operation->cancel;
    transfer->control.budget_bytes = INT64_MAX;
    operation->inputs = arena_printf(&operation->arena, "%p", (void *)operation);
    operation->needs_space = true;
    operation->spares_kept = transfer->spares_kept;
    operation->lane = JOB_TRANSFER;
    operation_start(operation, (struct waiter){.for_record = waiter});
}

size_t volumes_transfer_count(const struct volumes *volumes)
{
    size_t count = 0;
    LIST_FOREACH (struct operation, operation, &volumes->operations)
        count += operation->lane == JOB_TRANSFER;
    return count;
}

void transfer_enter_phase(struct transfer *transfer, const char *phase, int64_t total_bytes)
{
    transfer->control.done_bytes = 0;
    transfer->total_bytes = total_bytes;
    transfer->phase = phase;
}
