#include "admin/df.h"

#include "admin/lookup.h"
#include "admin/space_report.h"

void admin_df(void *context, struct control_call *call, const struct json *params)
{
    (void)params;
    const struct admin *admin = context;
    struct arena *arena = control_call_arena(call);
    struct err err;
    struct list conditions = {0};
    // Without a store, every lookup fails and says so.
    if (!admin->volumes && !admin_lookup(admin, ITEM_VOLUME, NULL, &err))
        control_fail(call, &err);
    else
        control_reply(call,
                      json_build(arena, "{store: %p}", space_report(admin, arena, &conditions)));
}
