#include "tree/control.h"

#include <inttypes.h>

#include "base/clock.h"

int copy_control_check(const struct copy_control *control, struct err *err)
{
    if (control->abandoned || (control->cancel && *control->cancel))
        return err_set(err, -ECANCELED, "cancelled");
    if (control->deadline_ms && clock_steady_ms() > control->deadline_ms)
        return err_set(err, -ETIMEDOUT, "out of time");
    return 0;
}

int copy_control_spend(struct copy_control *control, int64_t bytes, struct err *err)
{
    if (atomic_fetch_add(&control->spent_bytes, bytes) + bytes <= control->budget_bytes)
        return 0;
    control->spent_bytes -= bytes;
    return err_set(err, -ENOSPC,
                   "the copy needs more than the %" PRId64 " bytes that can be spared; "
                   "free some space",
                   control->budget_bytes);
}
