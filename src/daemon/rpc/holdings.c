#include "daemon/rpc/holdings.h"

#include "base/map.h"
#include "base/str.h"
#include "volume/audit.h"

static struct holding holding_of(const struct volumes *volumes, const char *id, struct arena *arena)
{
    struct holding holding = {.volume_id = id,
                              .volume = volumes_find(volumes, ITEM_VOLUME, id),
                              .snapshots = volumes_snapshots_of(volumes, id, arena),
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

const struct holding *holdings_list(const struct volumes *volumes, struct arena *arena)
{
    struct map ids = {0};
    const struct record *item;
    for (int kind = 0; kind < ITEM_KINDS; kind++)
        for (size_t cursor = 0; (item = volumes_next(volumes, kind, &cursor));) {
            const char *id = kind == ITEM_VOLUME ? item->id : item->source_id;
            if (id)
                map_put(&ids, id, (void *)id);
        }
    struct holding *holdings = arena_alloc(arena, (ids.count + 1) * sizeof *holdings);
    size_t count = 0;
    MAP_FOREACH (const char, id, &ids)
        holdings[count++] = holding_of(volumes, id, arena);
    map_free(&ids);
    qsort(holdings, count, sizeof *holdings, by_id);
    return holdings;
}

// It lives until the audit has ended, which may be long after the caller's timeout.
struct wait {
    uv_timer_t timeout;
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
    end_wait(wait, err ? err->msg : NULL);
    uv_close((uv_handle_t *)&wait->timeout, free_wait);
}

void holdings_measure(const struct admin *admin, int64_t timeout_ms,
                      void (*done)(void *context, const char *failure), void *context)
{
    struct wait *wait = xmalloc(sizeof *wait);
    *wait = (struct wait){.done = done, .context = context};
    uv_timer_init(kube_client_loop(admin->client), &wait->timeout);
    wait->timeout.data = wait;
    uv_timer_start(&wait->timeout, on_timeout, (uint64_t)timeout_ms, 0);
    volumes_audit(admin->volumes, NULL, (struct volume_waiter){on_audited, wait});
}
