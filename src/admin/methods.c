#include "admin/admin.h"
#include "admin/transfers.h"

struct status_call {
    const struct admin *admin;
    struct control_call *call;
};

static void reply_with_status(void *context)
{
    struct status_call *pending = context;
    control_reply(pending->call, admin_status(pending->admin, control_call_arena(pending->call)));
}

static void status(void *admin, struct control_call *call, const struct json *params)
{
    (void)params;
    struct status_call *pending = ARENA_NEW(control_call_arena(call), struct status_call);
    *pending = (struct status_call){admin, call};
    if (pending->admin->applier)
        applier_refresh(pending->admin->applier, reply_with_status, pending);
    else
        reply_with_status(pending);
}

// Ends the call if this daemon has no store.
static bool has_store(const struct admin *admin, struct control_call *call)
{
    static const struct err disabled = {
        -EOPNOTSUPP, "this daemon keeps no volumes: it is configured with `hostpath: false`"};
    if (!admin->volumes)
        control_fail(call, &disabled);
    return admin->volumes != NULL;
}

static void list_volumes(void *admin, struct control_call *call, const struct json *params)
{
    (void)params;
    if (has_store(admin, call))
        control_reply(call, admin_list(admin, ITEM_VOLUME, control_call_arena(call)));
}

static void list_snapshots(void *admin, struct control_call *call, const struct json *params)
{
    (void)params;
    if (has_store(admin, call))
        control_reply(call, admin_list(admin, ITEM_SNAPSHOT, control_call_arena(call)));
}

static void list_shares(void *context, struct control_call *call, const struct json *params)
{
    (void)params;
    const struct admin *admin = context;
    control_reply(call, shares_list(admin->shares, control_call_arena(call)));
}

static void reply_with_answer(void *call, const struct json *answer, const struct err *err)
{
    if (err)
        control_fail(call, err);
    else
        control_reply(call, answer);
}

static void check_share(void *context, struct control_call *call, const struct json *params)
{
    const struct admin *admin = context;
    shares_check(admin->shares, params, reply_with_answer, call);
}

static void metrics(void *admin, struct control_call *call, const struct json *params)
{
    (void)params;
    control_reply(call, admin_metrics(admin, control_call_arena(call)));
}

const struct control_method admin_methods[] = {
    {"status", status},
    {"volume.list", list_volumes},
    {"snapshot.list", list_snapshots},
    {"share.list", list_shares},
    {"share.check", check_share},
    {"metrics", metrics},
    {"volume.export", admin_export_volume},
    {"snapshot.export", admin_export_snapshot},
    {"volume.import", admin_import_volume},
    {"volume.rollback", admin_roll_back_volume},
    {0},
};
