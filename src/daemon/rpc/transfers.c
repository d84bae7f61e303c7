#include "daemon/rpc/transfers.h"

#include <fcntl.h>

#include "base/log.h"
#include "base/random.h"
#include "base/str.h"
#include "codec/times.h"
#include "daemon/rpc/lookup.h"
#include "daemon/rpc/rollback_plan.h"
#include "volume/kept.h"
#include "volume/pool.h"
#include "volume/transfer.h"

enum { TICK_MS = 200, ARCHIVE_FORMAT = 1, NAME_DIGITS = 16, MOST_ROUNDING_BYTES = 1 << 20 };

struct transfer_call {
    const struct admin *admin;
    struct control_call *call;
    struct arena *arena; // the call's
    uv_timer_t ticker;
    struct transfer transfer;
    struct json *result;

    struct export_spec export;
    struct err lack_of_space; // why an export is being tried in place
    struct volume_spec import;
    bool may_start_afresh, replaces_larger;
    const char *notice; // for whoever moves a volume, once its pods have to stop
};

static void tick(uv_timer_t *timer)
{
    struct transfer_call *request = timer->data;
    struct transfer *transfer = &request->transfer;
    if (transfer->cancel && control_call_abandoned(request->call))
        *transfer->cancel = true;
    auto_arena struct arena arena = {0};
    bool awaits_pods = str_eq(transfer->phase, MOVE_AWAITS_PODS);
    control_progress(
        request->call,
        json_build(&arena, "{phase: %s, doneBytes: %ld, totalBytes: %ld, notice: %s}",
                   str_or(transfer->phase, "waiting"), (int64_t)transfer->control.done_bytes,
                   (int64_t)transfer->total_bytes, awaits_pods ? request->notice : NULL));
}

// Fails the call and returns NULL if there are too many.
static struct transfer_call *transfer_call_new(const struct admin *admin, struct control_call *call)
{
    if (volumes_transfer_count(admin->volumes) >= JOB_TRANSFER_WORKERS) {
        struct err err;
        err_format(&err, -EMFILE,
                   "%d exports, imports and rollbacks are open, which is the limit; try again when "
                   "one has ended, and see `orlop status` for which they are",
                   JOB_TRANSFER_WORKERS);
        control_fail(call, &err);
        return NULL;
    }
    struct transfer_call *request = xzalloc(sizeof *request);
    request->admin = admin;
    request->call = call;
    request->arena = control_call_arena(call);
    uv_timer_init(kube_client_loop(admin->client), &request->ticker);
    request->ticker.data = request;
    uv_timer_start(&request->ticker, tick, TICK_MS, TICK_MS);
    return request;
}

static void transfer_call_free(uv_handle_t *ticker)
{
    free(ticker->data);
}

static void transfer_call_end(void *context, const struct record *record, const struct err *err)
{
    (void)record;
    struct transfer_call *request = context;
    if (err)
        control_fail(request->call, err);
    else
        control_reply(request->call, request->result);
    uv_close((uv_handle_t *)&request->ticker, transfer_call_free);
}

// A worker has to notice a cancellation while it waits for the client.
static int take_descriptor(struct control_call *call, struct err *err)
{
    int fd = control_call_descriptor(call);
    if (fd < 0 || fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK) < 0)
        return err_set(err, -EINVAL, "the request must carry an open descriptor");
    return fd;
}

static void exported(void *context, const struct record *record, const struct err *err)
{
    struct transfer_call *request = context;
    struct err both;
    if (err && (err->code == -ENOSPC || err->code == -EROFS) &&
        request->export.kind == ITEM_VOLUME && !request->export.in_place) {
        request->lack_of_space = *err;
        request->export.in_place = true;
        item_export(request->admin->volumes, &request->export, &request->transfer,
                    (struct volume_waiter){exported, request});
        return;
    }
    if (err && err->code == -EBUSY && request->export.in_place) {
        err_format(&both, -ENOSPC, "%s, or stop its pods: an unmounted volume needs no copy",
                   request->lack_of_space.msg);
        err = &both;
    }
    transfer_call_end(request, record, err);
}

// A snapshot whose volume has gone no longer knows its claim.
static struct json *manifest_of(const struct admin *admin, const struct record *item,
                                struct arena *arena)
{
    const struct record *volume = item->kind == ITEM_VOLUME
                                      ? item
                                      : volumes_find(admin->volumes, ITEM_VOLUME, item->source_id);
    const struct record_owner *owner = volume && !volume->ephemeral ? &volume->owner : NULL;
    return json_build(
        arena,
        "{orlop: %ld, kind: %s, id: %s, claim: %p, class: %s, bytes: %ld, type: %s, block: %d, "
        "group: %p}",
        (int64_t)ARCHIVE_FORMAT, item_kind_name(item->kind), item->id,
        owner && owner->name ? controllers_describe_claim(admin->controllers, volume, arena) : NULL,
        owner ? owner->class_name : NULL, item->block ? record_stored_bytes(item) : item->bytes,
        item->type->name, item->block, admin_describe_group(item, arena));
}

static const struct record *find_snapshot_to_export(const struct admin *admin, const char *name,
                                                    struct err *err)
{
    struct err ignored;
    const struct record *snapshot = admin_lookup(admin, ITEM_SNAPSHOT, name, err), *volume;
    if (snapshot || err->code != -ENOENT ||
        !(volume = admin_lookup(admin, ITEM_VOLUME, name, &ignored)))
        return snapshot;
    err_format(err, -ENOENT, "claim %.300s has no snapshot on this node", name);
    return volumes_newest_snapshot(admin->volumes, volume->id);
}

// Finds the item and takes the call's descriptor. Fails the call and returns NULL if it cannot.
static struct transfer_call *export_call_new(const struct admin *admin, struct control_call *call,
                                             const struct json *params, enum item_kind kind,
                                             const struct record **ret_item)
{
    struct err err;
    const char *name = json_get_string(params, "name");
    const struct record *item = kind == ITEM_SNAPSHOT ? find_snapshot_to_export(admin, name, &err)
                                                      : admin_lookup(admin, kind, name, &err);
    int fd = item ? take_descriptor(call, &err) : -1;
    if (fd < 0) {
        control_fail(call, &err);
        return NULL;
    }
    struct transfer_call *request = transfer_call_new(admin, call);
    if (request)
        request->export = (struct export_spec){
            .kind = kind, .id = arena_strdup(request->arena, item->id), .fd = fd};
    *ret_item = item;
    return request;
}

static void export_item(const struct admin *admin, struct control_call *call,
                        const struct json *params, enum item_kind kind)
{
    const struct record *item;
    struct transfer_call *request = export_call_new(admin, call, params, kind, &item);
    if (!request)
        return;
    request->result = manifest_of(admin, item, request->arena);
    request->export.manifest = request->result;
    request->export.is_uncompressed = json_get_bool(params, "uncompressed");
    request->export.parameters = json_member(params, "parameters");
    item_export(admin->volumes, &request->export, &request->transfer,
                (struct volume_waiter){exported, request});
}

void admin_export_volume(void *admin, struct control_call *call, const struct json *params)
{
    export_item(admin, call, params, ITEM_VOLUME);
}

void admin_export_snapshot(void *admin, struct control_call *call, const struct json *params)
{
    export_item(admin, call, params, ITEM_SNAPSHOT);
}

static void excerpt_written(void *context, const struct record *record, const struct err *err)
{
    struct transfer_call *request = context;
    if (!err)
        json_set(request->result, "file", json_copy(request->arena, request->transfer.excerpt));
    transfer_call_end(request, record, err);
}

static int parse_form(const char *name, struct err *err)
{
    static const char *const names[] = {
        [EXCERPT_LISTING] = "listing", [EXCERPT_TAR] = "tar", [EXCERPT_CONTENT] = "content"};
    for (size_t form = 0; form < ARRAY_LEN(names); form++)
        if (str_eq(name, names[form]))
            return (int)form;
    return err_set(err, -EINVAL, "the parameter form must be listing, tar or content");
}

void admin_read_snapshot(void *context, struct control_call *call, const struct json *params)
{
    const struct admin *admin = context;
    struct err err;
    int form = parse_form(json_get_string(params, "form"), &err);
    if (form < 0) {
        control_fail(call, &err);
        return;
    }
    const struct record *snapshot;
    struct transfer_call *request = export_call_new(admin, call, params, ITEM_SNAPSHOT, &snapshot);
    if (!request)
        return;
    request->result = json_build(request->arena, "{snapshot: %s, takenAt: %s}", snapshot->id,
                                 time_format(snapshot->created_ns).text);
    request->export.excerpt_path = str_or(json_get_string(params, "path"), "/");
    request->export.excerpt_form = form;
    item_export(admin->volumes, &request->export, &request->transfer,
                (struct volume_waiter){excerpt_written, request});
}

static void start_import(void *context, const struct record *record, const struct err *err);

static void imported(void *context, const struct record *record, const struct err *err)
{
    struct transfer_call *request = context;
    struct volumes *volumes = request->admin->volumes;
    // An earlier run's copy that no claim has had, and that the original has left behind.
    const struct record *stale = volumes_find(volumes, ITEM_VOLUME, request->import.name);
    bool is_unfit = err ? err->code == -EAGAIN || err->code == -EEXIST
                        : request->replaces_larger &&
                              record->bytes - request->import.required_bytes > MOST_ROUNDING_BYTES;
    if (is_unfit && request->may_start_afresh && stale && !stale->pv_uid) {
        request->may_start_afresh = false;
        request->transfer.cancel = NULL;
        volume_delete(volumes, stale->id, (struct volume_waiter){start_import, request});
        return;
    }
    if (record)
        request->result =
            json_build(request->arena, "{id: %s, bytes: %ld, fsType: %s, storeId: %s}", record->id,
                       record->bytes, record->fs_type, volumes_store_id(volumes));
    transfer_call_end(request, record, err);
}

static void start_import(void *context, const struct record *record, const struct err *err)
{
    struct transfer_call *request = context;
    if (err)
        transfer_call_end(request, record, err);
    else
        volume_import(request->admin->volumes, &request->import,
                      control_call_descriptor(request->call), &request->transfer,
                      (struct volume_waiter){imported, request});
}

// Takes the call's descriptor. Fails the call and returns NULL if it cannot.
static struct transfer_call *store_call_new(const struct admin *admin, struct control_call *call)
{
    struct err err;
    // Without a store, every lookup fails and says so.
    if ((!admin->volumes && !admin_lookup(admin, ITEM_VOLUME, NULL, &err)) ||
        take_descriptor(call, &err) < 0) {
        control_fail(call, &err);
        return NULL;
    }
    return transfer_call_new(admin, call);
}

static struct volume_spec spec_of(const char *name, const struct json *params, struct arena *arena)
{
    return (struct volume_spec){.name = name,
                                .parameters = json_member(params, "parameters"),
                                .required_bytes = json_get_int(params, "bytes", 0),
                                .block = json_get_bool(params, "block"),
                                .mount_options = json_get_strings(arena, params, "mountOptions"),
                                .owner = {.namespace = json_get_string(params, "claim.namespace"),
                                          .name = json_get_string(params, "claim.name"),
                                          .class_name = json_get_string(params, "class")}};
}

// A volume that an earlier restore has made, and that no claim has had yet, is taken up again.
void admin_restore_volume(void *context, struct control_call *call, const struct json *params)
{
    const struct admin *admin = context;
    struct transfer_call *request = store_call_new(admin, call);
    if (!request)
        return;
    const char *prefix = str_or(json_get_string(params, "idPrefix"), RESTORED_PREFIX);
    char unique[NAME_DIGITS / 2 + 1];
    random_hex(unique, NAME_DIGITS / 2);
    const char *name =
        str_ends_with(prefix, "-") ? str_join(request->arena, prefix, unique, NULL) : prefix;
    const struct record *volume;
    for (size_t at = 0; (volume = volumes_next(admin->volumes, ITEM_VOLUME, &at));)
        if (str_after(volume->id, prefix) && volume->released && !volume->pv_uid &&
            volume->bytes >= json_get_int(params, "bytes", 0) &&
            str_eq(volume->owner.class_name, json_get_string(params, "class")))
            name = arena_strdup(request->arena, volume->id);
    request->import = spec_of(name, params, request->arena);
    request->transfer.spares_kept = !json_get_bool(params, "eraseOthers");
    volume_restore(admin->volumes, &request->import, control_call_descriptor(call),
                   &request->transfer, (struct volume_waiter){imported, request});
}

void admin_lend_volumes(void *context, struct control_call *call, const struct json *params)
{
    const struct admin *admin = context;
    struct transfer_call *request = store_call_new(admin, call);
    if (!request)
        return;
    const struct lend_spec spec = {json_get_strings(request->arena, params, "volumes"),
                                   json_member(params, "parameters"),
                                   json_get_bool(params, "inPlace"), control_call_descriptor(call)};
    request->result = json_new(request->arena, JSON_OBJECT);
    request->transfer.spares_kept = !json_get_bool(params, "eraseOthers");
    volumes_lend(admin->volumes, &spec, &request->transfer,
                 (struct volume_waiter){transfer_call_end, request});
}

void admin_import_volume(void *admin, struct control_call *call, const struct json *params)
{
    struct transfer_call *request = store_call_new(admin, call);
    if (!request)
        return;
    const char *old_pv_uid = json_get_string(params, "migrationOf");
    char unique[NAME_DIGITS + 1];
    random_hex(unique, NAME_DIGITS);
    request->may_start_afresh = old_pv_uid != NULL;
    request->replaces_larger = json_get_bool(params, "replacesLarger");
    request->transfer.total_bytes = json_get_int(params, "usedBytes", 0);
    request->import =
        spec_of(arena_printf(request->arena, old_pv_uid ? MIGRATED_PREFIX "%s" : "imported-%s",
                             old_pv_uid ? old_pv_uid : unique),
                params, request->arena);
    start_import(request, NULL, NULL);
}

static void rolled_back(void *context, const struct record *record, const struct err *err)
{
    struct transfer_call *request = context;
    JSON_FOREACH (member, err ? NULL : json_member(request->result, "members")) {
        const char *snapshot = json_get_string(member, "snapshot");
        log_info("rolled volume %s %s%s", json_get_string(member, "volume"),
                 snapshot ? "back to snapshot " : "forward again", str_or(snapshot, ""));
    }
    transfer_call_end(request, record, err);
}

static const char **column_of(const struct json *members, const char *key, struct arena *arena)
{
    const char **values = arena_alloc(arena, (members->length + 1) * sizeof *values),
               **end = values;
    JSON_FOREACH (member, members)
        *end++ = json_get_string(member, key);
    return values;
}

void admin_roll_back_volume(void *context, struct control_call *call, const struct json *params)
{
    const struct admin *admin = context;
    struct arena *arena = control_call_arena(call);
    struct err err;
    struct json *plan;
    if (rollback_plan(admin, params, arena, &plan, &err) < 0) {
        control_fail(call, &err);
        return;
    }
    if (json_get_bool(params, "lookUpOnly")) {
        control_reply(call, plan);
        return;
    }
    struct transfer_call *request = transfer_call_new(admin, call);
    if (!request)
        return;
    request->result = plan;
    const struct json *members = json_member(plan, "members");
    const struct volume_waiter waiter = {rolled_back, request};
    if (json_get_bool(plan, "undo"))
        volume_undo_rollback(
            admin->volumes,
            rollback_replaced_data(admin, json_get_string(plan, "volume"), plan, arena), waiter);
    else
        volumes_roll_back(admin->volumes, column_of(members, "volume", arena),
                          column_of(members, "snapshot", arena), &request->transfer, waiter);
}

static void moved(void *context, const struct record *record, const struct err *err)
{
    struct transfer_call *request = context;
    const struct volumes *volumes = request->admin->volumes;
    // The command may be repeated.
    bool was_there = err && err->code == -EEXIST;
    const char *id = json_get_string(request->result, "volume");
    const struct pool *pool = volumes_pool_of(volumes, volumes_find(volumes, ITEM_VOLUME, id));
    int64_t here = 0, elsewhere = 0;
    POOLS_FOREACH (each, volumes)
        for (const struct record **snapshot = pool_snapshots_of(each, id, request->arena);
             *snapshot; snapshot++)
            ++*(each == pool ? &here : &elsewhere);
    json_set(request->result, "snapshots", json_build(request->arena, "%ld", here));
    json_set(request->result, "snapshotsElsewhere", json_build(request->arena, "%ld", elsewhere));
    json_set(request->result, "moved", json_build(request->arena, "%d", !was_there));
    transfer_call_end(request, record,
                      was_there && str_eq(pool ? pool->settings.name : NULL,
                                          json_get_string(request->result, "pool"))
                          ? NULL
                          : err);
}

void admin_move_volume(void *context, struct control_call *call, const struct json *params)
{
    const struct admin *admin = context;
    struct err err;
    const char *name = json_get_string(params, "name");
    const struct record *volume = admin_lookup(admin, ITEM_VOLUME, name, &err);
    struct pool *target =
        volume
            ? volumes_pool_named(admin->volumes, str_or(json_get_string(params, "pool"), "?"), &err)
            : NULL;
    if (!target) {
        control_fail(call, &err);
        return;
    }
    struct transfer_call *request = transfer_call_new(admin, call);
    if (!request)
        return;
    request->result =
        json_build(request->arena, "{volume: %s, from: %s, pool: %s}", volume->id,
                   volumes_pool_of(admin->volumes, volume)->settings.name, target->settings.name);
    request->notice = arena_printf(request->arena,
                                   "The copy is ready. Stop or delete the pods of %s to finish the "
                                   "move; new ones wait until it is done.",
                                   name);
    volume_move(admin->volumes, volume->id, target, &request->transfer,
                (struct volume_waiter){moved, request});
}
