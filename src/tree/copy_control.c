#include "tree/copy_control.h"

#include "base/clock.h"
#include "codec/quantity.h"

int copy_control_check(const struct copy_control *control, struct err *err)
{
    if (control->abandoned || (control->cancel && *control->cancel))
        return err_set(err, -ECANCELED, "cancelled");
    if (control->deadline_ms && clock_steady_ms() > control->deadline_ms)
        return err_set(err, -ETIMEDOUT, "out of time");
    return 0;
}

int64_t copy_control_left(const struct copy_control *control)
{
    const struct shared_spending *shared = &control->shared;
    int64_t spent = shared->bytes ? *shared->bytes - shared->bytes_before : control->spent_bytes;
    return spent <= 0                      ? control->budget_bytes
           : spent < control->budget_bytes ? control->budget_bytes - spent
                                           : 0;
}

int copy_control_spend(struct copy_control *control, int64_t bytes, struct err *err)
{
    _Atomic int64_t *spent = control->shared.bytes ? control->shared.bytes : &control->spent_bytes;
    if (atomic_fetch_add(spent, bytes) + bytes - control->shared.bytes_before >
        control->budget_bytes) {
        *spent -= bytes;
        return err_set(err, -ENOSPC,
                       "the copy needs more than the %s that can be spared; free some space",
                       quantity_human(control->budget_bytes).text);
    }
    if (control->shared.bytes)
        control->spent_bytes += bytes;
    return 0;
}

void copy_control_advance(struct copy_control *control, int64_t done_bytes)
{
    control->done_bytes += done_bytes;
    if (control->progress)
        *control->progress += done_bytes;
}
