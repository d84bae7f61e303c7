#include "daemon/rpc/df.h"

#include "daemon/rpc/holdings.h"
#include "daemon/rpc/lookup.h"
#include "daemon/rpc/pool_report.h"
#include "daemon/rpc/space_report.h"
#include "volume/audit.h"
#include "volume/kept.h"
#include "volume/pool.h"

// The command gives up on a daemon that is silent for 30 s.
enum { TIMEOUT_MS = 25000 };

struct request {
    const struct admin *admin;
    struct control_call *call;
};

static struct json *bytes_if(bool is_known, int64_t bytes, struct arena *arena)
{
    return is_known ? json_build(arena, "%ld", bytes) : NULL;
}

static struct json *describe_snapshots(const struct volumes *volumes, const struct holding *holding,
                                       struct arena *arena)
{
    struct json *snapshots = json_new(arena, JSON_ARRAY);
    for (const struct record **each = holding->snapshots; *each; each++) {
        int64_t held = snapshot_held_bytes(volumes, (*each)->id);
        json_append(snapshots, json_build(arena, "{id: %s, name: %s, heldBytes: %p}", (*each)->id,
                                          (*each)->owner.name, bytes_if(held >= 0, held, arena)));
    }
    return snapshots;
}

static struct json *describe(const struct admin *admin, const struct holding *holding,
                             struct arena *arena)
{
    const struct volumes *volumes = admin->volumes;
    const struct record *volume = holding->volume;
    struct volume_fill fill = {0};
    bool has_fill = volume_last_fill(volumes, holding->volume_id, &fill);
    struct json *owner = volume && volume->owner.name
                             ? json_build(arena, "{namespace: %s, name: %s}",
                                          volume->owner.namespace, volume->owner.name)
                             : NULL;
    return json_build(
        arena,
        "{id: %s, %s: %p, orphan: %d, bytes: %p, usedBytes: %p, owedBytes: %ld, snapshotOnlyBytes: "
        "%p, snapshots: %p}",
        holding->volume_id, volume && volume->ephemeral ? "pod" : "claim", owner,
        volume && controllers_is_orphan(admin->controllers, volume),
        bytes_if(volume, volume ? volume->bytes : 0, arena),
        bytes_if(has_fill, fill.used_bytes, arena), holding->owed_bytes,
        bytes_if(holding->is_measured, holding->snapshot_only_bytes, arena),
        describe_snapshots(volumes, holding, arena));
}

// Appends the pool's volumes to `list`.
static struct json *describe_pool(const struct admin *admin, const struct pool *pool,
                                  struct json *list, struct arena *arena)
{
    int64_t snapshot_only = 0;
    for (const struct holding *each = holdings_list(pool, arena); each->volume_id; each++) {
        json_append(list, describe(admin, each, arena));
        json_set(list->last, "pool", json_build(arena, "%s", pool->settings.name));
        snapshot_only += each->snapshot_only_bytes;
    }
    struct volumes_space space = pool_space(pool);
    struct json *figures = space_figures(&space, arena);
    json_set(figures, "name", json_build(arena, "%s", pool->settings.name));
    json_set(figures, "path", json_build(arena, "%s", pool->store_path));
    json_set(figures, "usedBytes", json_build(arena, "%ld", space.total_bytes - space.free_bytes));
    json_set(figures, "snapshotOnlyBytes", json_build(arena, "%ld", snapshot_only));
    return figures;
}

static void reply(void *context, const char *failure)
{
    const struct request *request = context;
    const struct volumes *volumes = request->admin->volumes;
    struct arena *arena = control_call_arena(request->call);
    struct json *list = json_new(arena, JSON_ARRAY), *pools = json_new(arena, JSON_ARRAY);
    POOLS_FOREACH (pool, volumes)
        if (pool_is_present(pool))
            json_append(pools, describe_pool(request->admin, pool, list, arena));
    struct json *result =
        json_build(arena, "{store: %p, pools: %p, absentPools: %p, incomplete: %s}", pools->first,
                   pools, pools_absent(volumes, arena), failure);
    json_set(result, "volumes", list);
    control_reply(request->call, result);
}

// An audit leaves images out, since what they hold inside does not change what is owed.
static void audit(void *context)
{
    struct request *request = context;
    // This shares the audit's one worker, and so ends before it.
    volumes_measure_kept(request->admin->volumes);
    holdings_measure(request->admin, pool_is_present, TIMEOUT_MS, reply, request);
}

static void survey(void *context)
{
    struct request *request = context;
    survey_refresh(request->admin->volumes, audit, request);
}

void admin_df(void *context, struct control_call *call, const struct json *params)
{
    (void)params;
    const struct admin *admin = context;
    struct err err;
    // Without a store, every lookup fails and says so.
    if (!admin->volumes && !admin_lookup(admin, ITEM_VOLUME, NULL, &err)) {
        control_fail(call, &err);
        return;
    }
    struct request *request = ARENA_NEW(control_call_arena(call), struct request);
    *request = (struct request){admin, call};
    volumes_refresh_pools(admin->volumes, survey, request);
}
