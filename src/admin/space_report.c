#include "admin/space_report.h"

#include "codec/quantity.h"

struct json *space_report(const struct admin *admin, struct arena *arena, struct list *conditions)
{
    struct volumes_space space = volumes_space(admin->volumes);
    if (space.below_reserve)
        condition_add(
            conditions, arena, CONDITION_PROBLEM, "Space", "BelowReserve",
            "%s is free, less than the reserve of %s; free some space, or lower `reserve`",
            quantity_human(space.free_bytes).text, quantity_human(space.reserve_bytes).text);
    else
        condition_add(conditions, arena, CONDITION_OK, "Space", "AboveReserve",
                      "%s is available for new volumes",
                      quantity_human(space.available_bytes).text);
    return json_build(arena,
                      "{totalBytes: %ld, freeBytes: %ld, reserveBytes: %ld, promisedBytes: %ld, "
                      "availableBytes: %ld, belowReserve: %d}",
                      space.total_bytes, space.free_bytes, space.reserve_bytes,
                      space.promised_bytes, space.available_bytes, space.below_reserve);
}
