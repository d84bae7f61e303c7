#include "apply/install/health.h"
#include "base/str.h"
#include "daemon/rpc/admin.h"
#include "daemon/rpc/backup_plan.h"
#include "daemon/rpc/df.h"
#include "daemon/rpc/lookup.h"
#include "daemon/rpc/pool_report.h"
#include "daemon/rpc/space_report.h"
#include "daemon/rpc/transfers.h"
#include "daemon/rpc/undelete.h"
#include "volume/inline_volume.h"
#include "volume/pool.h"

// A call that waits for fresh figures.
struct pending {
    const struct admin *admin;
    struct control_call *call;
    const struct json *params;
    enum item_kind kind; // of a list or a show
};

static struct pending *pend(const struct admin *admin, struct control_call *call,
                            const struct json *params)
{
    struct pending *pending = ARENA_NEW(control_call_arena(call), struct pending);
    *pending = (struct pending){.admin = admin, .call = call, .params = params};
    return pending;
}

struct refresh {
    const struct admin *admin;
    void (*done)(void *context);
    void *context;
};

static void refresh_host(void *context)
{
    auto_free struct refresh *refresh = context;
    host_health_refresh(refresh->admin->host_health, refresh->done, refresh->context);
}

static void refresh_space(void *context)
{
    struct refresh *refresh = context;
    space_report_refresh(refresh->admin, refresh_host, refresh);
}

static void refresh_survey(void *context)
{
    struct refresh *refresh = context;
    survey_refresh(refresh->admin->volumes, refresh_space, refresh);
}

void admin_refresh(const struct admin *admin, void (*done)(void *context), void *context)
{
    struct refresh *refresh = xmalloc(sizeof *refresh);
    *refresh = (struct refresh){admin, done, context};
    volumes_refresh_pools(admin->volumes, refresh_survey, refresh);
}

static void reply_with_status(void *context)
{
    struct pending *pending = context;
    control_reply(pending->call, admin_status(pending->admin, control_call_arena(pending->call)));
}

static void survey_for_status(void *context)
{
    struct pending *pending = context;
    admin_refresh(pending->admin, reply_with_status, pending);
}

static void status(void *admin, struct control_call *call, const struct json *params)
{
    struct pending *pending = pend(admin, call, params);
    if (pending->admin->applier)
        applier_refresh(pending->admin->applier, survey_for_status, pending);
    else
        survey_for_status(pending);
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

static void answer_about_items(const struct admin *admin, enum item_kind kind,
                               struct control_call *call, const struct json *params, bool measure,
                               void (*reply)(void *pending))
{
    if (!has_store(admin, call))
        return;
    struct pending *pending = pend(admin, call, params);
    pending->kind = kind;
    if (measure)
        survey_refresh(admin->volumes, reply, pending);
    else
        inline_volumes_check(admin->volumes, reply, pending);
}

static void reply_with_list(void *context)
{
    struct pending *pending = context;
    control_reply(pending->call,
                  (json_get_bool(pending->params, "deleted") ? admin_list_kept : admin_list)(
                      pending->admin, pending->kind, control_call_arena(pending->call)));
}

static void list_volumes(void *admin, struct control_call *call, const struct json *params)
{
    answer_about_items(admin, ITEM_VOLUME, call, params, json_get_bool(params, "measure"),
                       reply_with_list);
}

static void list_snapshots(void *admin, struct control_call *call, const struct json *params)
{
    answer_about_items(admin, ITEM_SNAPSHOT, call, params, json_get_bool(params, "measure"),
                       reply_with_list);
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

static void reply_with_metrics(void *context)
{
    struct pending *pending = context;
    control_reply(pending->call, admin_metrics(pending->admin, control_call_arena(pending->call)));
}

static void metrics(void *admin, struct control_call *call, const struct json *params)
{
    struct pending *pending = pend(admin, call, params);
    admin_refresh(pending->admin, reply_with_metrics, pending);
}

// Ends the call if there is no such item.
static const struct record *named_item(const struct admin *admin, enum item_kind kind,
                                       struct control_call *call, const struct json *params)
{
    struct err err;
    const struct record *record = admin_lookup(admin, kind, json_get_string(params, "name"), &err);
    if (!record)
        control_fail(call, &err);
    return record;
}

static void reply_with_item(void *context)
{
    struct pending *pending = context;
    struct control_call *call = pending->call;
    const struct record *item = named_item(pending->admin, pending->kind, call, pending->params);
    if (item)
        control_reply(call, admin_show(pending->admin, item, control_call_arena(call)));
}

static void show_volume(void *admin, struct control_call *call, const struct json *params)
{
    answer_about_items(admin, ITEM_VOLUME, call, params, true, reply_with_item);
}

static void show_snapshot(void *admin, struct control_call *call, const struct json *params)
{
    answer_about_items(admin, ITEM_SNAPSHOT, call, params, true, reply_with_item);
}

static void report_export(void *context, struct control_call *call, const struct json *params)
{
    const struct admin *admin = context;
    if (has_store(admin, call))
        export_log_report(admin->exports, call, params);
}

static void reply_when_deleted(void *call, const struct record *record, const struct err *err)
{
    (void)record;
    reply_with_answer(call, json_new(control_call_arena(call), JSON_OBJECT), err);
}

static void delete_orphan(void *context)
{
    const struct pending *pending = context;
    const struct admin *admin = pending->admin;
    struct control_call *call = pending->call;
    enum item_kind kind = pending->kind;
    static const struct err in_use = {
        -EBUSY, "only an orphan is deleted here, and only while the API server can confirm that "
                "it is one; else delete its objects with kubectl"};
    // Refused, not queued: while a deletion waited for the item's lock, the item might be adopted.
    static const struct err busy = {
        -EBUSY, "it is being read or changed; try again when `orlop status` shows no work on it"};
    const struct record *record = named_item(admin, kind, call, pending->params);
    if (record && !controllers_is_orphan(admin->controllers, record))
        control_fail(call, &in_use);
    else if (record && volumes_in_use(admin->volumes, kind, record->id))
        control_fail(call, &busy);
    else if (record)
        (kind == ITEM_VOLUME ? volume_delete : snapshot_delete)(
            admin->volumes, record->id, (struct volume_waiter){reply_when_deleted, call});
}

static void delete_volume(void *admin, struct control_call *call, const struct json *params)
{
    answer_about_items(admin, ITEM_VOLUME, call, params, false, delete_orphan);
}

static void delete_snapshot(void *admin, struct control_call *call, const struct json *params)
{
    answer_about_items(admin, ITEM_SNAPSHOT, call, params, false, delete_orphan);
}

static void erase_volume(void *admin, struct control_call *call, const struct json *params)
{
    if (has_store(admin, call))
        admin_erase_kept(admin, call, ITEM_VOLUME, json_get_string(params, "id"));
}

static void erase_snapshot(void *admin, struct control_call *call, const struct json *params)
{
    if (has_store(admin, call))
        admin_erase_kept(admin, call, ITEM_SNAPSHOT, json_get_string(params, "id"));
}

static void retire(void *context, struct control_call *call, const struct json *params)
{
    (void)params;
    const struct admin *admin = context;
    controllers_retire(admin->controllers);
    if (admin->applier)
        applier_retire(admin->applier);
    control_reply(call, json_new(control_call_arena(call), JSON_OBJECT));
}

static void report_apply(void *context, struct control_call *call, const struct json *params)
{
    const struct admin *admin = context;
    const struct json *checked = json_member(params, "manifests");
    struct err err;
    if (checked && !(health_entry_is_valid(checked) &&
                     str_eq(json_get_string(checked, "name"), MANIFESTS_BUNDLE))) {
        err_format(&err, -EINVAL, "`manifests` is not what `orlop apply` sends");
        control_fail(call, &err);
        return;
    }
    if (admin->applier)
        applier_note_manifests(admin->applier, checked);
    control_reply(call, json_new(control_call_arena(call), JSON_OBJECT));
}

const struct control_method admin_methods[] = {
    {"status", status},
    {"volume.list", list_volumes},
    {"snapshot.list", list_snapshots},
    {"share.list", list_shares},
    {"share.check", check_share},
    {"metrics", metrics},
    {"df", admin_df},
    {"volume.export", admin_export_volume},
    {"snapshot.export", admin_export_snapshot},
    {"snapshot.read", admin_read_snapshot},
    {"export.report", report_export},
    {"volume.import", admin_import_volume},
    {"volume.lend", admin_lend_volumes},
    {"volume.restore", admin_restore_volume},
    {"backup.plan", admin_plan_backup},
    {"backup.report", admin_report_backup},
    {"volume.rollback", admin_roll_back_volume},
    {"volume.move", admin_move_volume},
    {"pool.list", admin_list_pools},
    {"pool.forget", admin_forget_pool},
    {"volume.show", show_volume},
    {"snapshot.show", show_snapshot},
    {"volume.delete", delete_volume},
    {"snapshot.delete", delete_snapshot},
    {"volume.erase", erase_volume},
    {"snapshot.erase", erase_snapshot},
    {"undelete", admin_undelete},
    {"apply.report", report_apply},
    {"retire", retire},
    {0},
};
