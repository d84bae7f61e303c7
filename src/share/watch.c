#include "share/watch.h"

static void on_state_changed(void *context)
{
    const struct watch *watch = context;
    watch->wake(watch->context);
}

static void on_changed(void *context, const struct kube_object *old,
                       const struct kube_object *current)
{
    (void)old, (void)current;
    on_state_changed(context);
}

void watch_begin(struct watch *watch, struct kube_client *client, const struct kube_kind *kind,
                 const char *name)
{
    if (watch->cache)
        return;
    auto_free char *selector = name ? xprintf("metadata.name=%s", name) : NULL;
    const struct kube_cache_options options = {.kind = kind,
                                               .field_selector = selector,
                                               .changed = on_changed,
                                               .state_changed = on_state_changed,
                                               .context = watch};
    watch->cache = kube_cache_new(client, &options);
}

void watch_end(struct watch *watch)
{
    if (watch->cache)
        kube_cache_stop(watch->cache);
    watch->cache = NULL;
}
