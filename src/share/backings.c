#include "share/backings.h"

static void trim(struct backing *backing)
{
    share_content_drop(backing->content);
    backing->content = NULL;
}

static void on_state_changed(void *context)
{
    const struct backing *backing = context;
    backing->backings->wake(backing->backings->context);
}

static void on_changed(void *context, const struct kube_object *old,
                       const struct kube_object *current)
{
    (void)old, (void)current;
    struct backing *backing = context;
    backing->serial = ++backing->backings->last_serial;
    trim(backing);
    free(backing->flaw);
    backing->flaw = NULL;
    on_state_changed(backing);
}

struct backing *backing_hold(struct backings *backings, enum share_type type,
                             const struct share *share)
{
    auto_free char *key = xprintf("%d/%s/%s", type, share->backing_namespace, share->backing_name);
    struct backing *backing = map_get(&backings->by_key, key);
    if (backing) {
        backing->holders++;
        return backing;
    }
    backing = xmalloc(sizeof *backing);
    *backing = (struct backing){
        .backings = backings,
        .key = xstrdup(key),
        .holders = 1,
        .origin = share_origin(share->backing_namespace, share->backing_name),
        .serial = ++backings->last_serial,
    };
    // A valid name holds nothing that a selector would need escaped.
    auto_free char *selector = xprintf("metadata.name=%s", share->backing_name);
    const struct kube_cache_options options = {.kind = &share_kinds[type].backing,
                                               .namespace = share->backing_namespace,
                                               .field_selector = selector,
                                               .changed = on_changed,
                                               .state_changed = on_state_changed,
                                               .context = backing};
    backing->cache = kube_cache_new(backings->client, &options);
    map_put(&backings->by_key, backing->key, backing);
    return backing;
}

void backing_drop(struct backing *backing)
{
    if (!backing || --backing->holders)
        return;
    struct backings *backings = backing->backings;
    map_remove(&backings->by_key, backing->key);
    if (!backings->by_key.count)
        map_free(&backings->by_key);
    kube_cache_stop(backing->cache);
    trim(backing);
    free(backing->flaw);
    free(backing->key);
    free(backing);
}

const struct backing_object *backing_object(const struct backing *backing)
{
    return map_next(kube_cache_objects(backing->cache), &(size_t){0});
}

int backing_decode(struct backing *backing, struct err *err)
{
    if (!backing->content && !backing->flaw &&
        share_content_new(backing_object(backing), &backing->content, err) < 0)
        backing->flaw = xstrdup(err->msg);
    return backing->flaw ? err_set(err, -EINVAL, "%s", backing->flaw) : 0;
}

void backings_trim(struct backings *backings)
{
    MAP_FOREACH (struct backing, backing, &backings->by_key)
        trim(backing);
}
