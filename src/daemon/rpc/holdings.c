#include "daemon/rpc/holdings.h"

#include "base/map.h"
#include "base/str.h"
#include "volume/audit.h"
#include "volume/pool.h"

static struct holding holding_of(const struct pool *pool, const char *id, struct arena *arena)
{
    const struct volumes *volumes = pool->volumes;
    const struct record *volume = volumes_find(volumes, ITEM_VOLUME, id);
    struct holding holding = {.volume_id = id,
                              .volume = volumes_pool_of(volumes, volume) == pool ? volume : NULL,
                              .snapshots = pool_snapshots_of(pool, id, arena),
                              .is_measured = true};
    if (holding.volume)
        holding.owed_bytes = volumes_owed_to(volumes, holding.volume);
    for (const struct record **each = holding.snapshots; *each; each++) {
        int64_t held = snapshot_held_bytes(volumes, (*each)->id);
        holding.snapshot_only_bytes += held > 0 ? held : 0;
        holding.is_measured &= held >= 0;
        holding.owed_bytes += volumes_owed_to(volumes, *each);
    }
    return holding;
}

static int by_id(const void *a, const void *b)
{
    return strcmp(((const struct holding *)a)->volume_id, ((const struct holding *)b)->volume_id);
}

const struct holding *holdings_list(const struct pool *pool, struct arena *arena)
{
    const struct volumes *volumes = pool->volumes;
    struct map ids = {0};
    const struct record *item;
    for (int kind = 0; kind < ITEM_KINDS; kind++)
        for (size_t cursor = 0; (item = volumes_next(volumes, kind, &cursor));) {
            const char *id = kind == ITEM_VOLUME ? item->id : item->source_id;
            if (id && volumes_pool_of(volumes, item) == pool)
                map_put(&ids, id, (void *)id);
        }
    struct holding *holdings = arena_alloc(arena, (ids.count + 1) * sizeof *holdings);
    size_t count = 0;
    MAP_FOREACH (const char, id, &ids)
        holdings[count++] = holding_of(pool, id, arena);
    map_free(&ids);
    qsort(holdings, count, sizeof *holdings, by_id);
    return holdings;
}

// It lives until the audit has ended, which may be long after the caller's timeout.
struct wait {
    uv_timer_t timeout;
    size_t audits; // that have not ended
    struct err failure;
    void (*done)(void *context, const char *failure); // NULL once it has run
    void *context;
};

static void end_wait(struct wait *wait, const char *failure)
{
    void (*done)(void *context, const char *failure) = wait->done;
    wait->done = NULL;
    if (done)
        done(wait->context, failure);
}

static void on_timeout(uv_timer_t *timer)
{
    end_wait(timer->data, "the store is still being measured; ask again in a while");
}

static void free_wait(uv_handle_t *timer)
{
    free(timer->data);
}

static void on_audited(void *context, const struct record *record, const struct err *err)
{
    (void)record;
    struct wait *wait = context;
    if (err)
        wait->failure = *err;
    if (--wait->audits > 0)
        return;
    end_wait(wait, wait->failure.code ? wait->failure.msg : NULL);
    uv_close((uv_handle_t *)&wait->timeout, free_wait);
}

void holdings_measure(const struct admin *admin, bool (*needs_it)(const struct pool *pool),
                      int64_t timeout_ms, void (*done)(void *context, const char *failure),
                      void *context)
{
    struct wait *wait = xmalloc(sizeof *wait);
    *wait = (struct wait){.audits = 1, .done = done, .context = context};
    uv_timer_init(kube_client_loop(admin->client), &wait->timeout);
    wait->timeout.data = wait;
    uv_timer_start(&wait->timeout, on_timeout, (uint64_t)timeout_ms, 0);
    for (struct pool *pool = NULL;
         admin->volumes && (pool = volumes_next_pool(admin->volumes, pool));) {
        if (!pool_is_present(pool) || !needs_it(pool))
            continue;
        wait->audits++;
        pool_audit(pool, NULL, (struct volume_waiter){on_audited, wait});
    }
    on_audited(wait, NULL, NULL);
}
