// Runs caches and prints what they see as JSON lines, for test_api_caches.py. The daemon shows
// only what its controllers make of theirs.
//
// Usage: cache_printer KUBECONFIG API_VERSION PLURAL NAMESPACE [NAME...]
// With names there is one cache for each; without, one for the namespace.
#include <signal.h>
#include <stdio.h>

#include "base/log.h"
#include "kube/cache/cache.h"

struct labelled {
    struct kube_object meta;
    const char *value;
};

static const struct kube_field fields[] = {
    {offsetof(struct labelled, value), KUBE_STRING, "metadata.labels", "value", NULL},
};

static struct kube_client *client;
static struct kube_cache **caches;
static size_t cache_count;

static void print(struct arena *arena, const struct json *line)
{
    puts(json_text(arena, line));
    fflush(stdout);
}

static void on_change(void *context, const struct kube_object *old,
                      const struct kube_object *current)
{
    auto_arena struct arena arena = {0};
    if (current)
        print(&arena, json_build(&arena, "{put: %s, value: %s}", current->name,
                                 ((const struct labelled *)current)->value));
    else
        print(&arena, json_build(&arena, "{gone: %s}", old->name));
}

static void on_state(void *context)
{
    static const char *const names[] = {"Waiting", "Current", "NotServed", "Forbidden"};
    const struct kube_cache *worst = caches[0];
    for (size_t i = 0; i < cache_count; i++)
        if (kube_cache_state(caches[i]) != KUBE_CACHE_CURRENT)
            worst = caches[i];
    auto_arena struct arena arena = {0};
    print(&arena, json_build(&arena, "{client: %s, caches: %s, problem: %s}",
                             kube_state_name(kube_client_state(client)),
                             names[kube_cache_state(worst)], kube_cache_problem(worst)));
}

static void on_terminate(uv_signal_t *handle, int number)
{
    for (size_t i = 0; i < cache_count; i++)
        kube_cache_stop(caches[i]);
    kube_client_stop(client);
    free(caches);
    // Whatever these still reached would not count as a leak.
    caches = NULL;
    client = NULL;
    uv_close((uv_handle_t *)handle, NULL);
}

int main(int argc, char **argv)
{
    enum { FIRST_NAME = 5 };
    if (argc < FIRST_NAME)
        return 2;
    signal(SIGPIPE, SIG_IGN);
    log_setup(LOG_LEVEL_DEBUG, false);
    uv_loop_t *loop = uv_default_loop();
    client = kube_client_new_tolerant(loop, (const char *[]){argv[1], NULL});
    kube_client_observe(client, on_state, NULL);

    struct kube_kind kind = {.api_version = argv[2],
                             .plural = argv[3],
                             .size = sizeof(struct labelled),
                             .fields = fields,
                             .field_count = ARRAY_LEN(fields)};
    char **names = argv + FIRST_NAME;
    cache_count = *names ? (size_t)argc - FIRST_NAME : 1;
    caches = xzalloc(cache_count * sizeof *caches);
    for (size_t i = 0; i < cache_count; i++) {
        auto_free char *selector = *names ? xprintf("metadata.name=%s", names[i]) : NULL;
        caches[i] = kube_cache_new(client, &(struct kube_cache_options){.kind = &kind,
                                                                        .namespace = argv[4],
                                                                        .field_selector = selector,
                                                                        .changed = on_change,
                                                                        .state_changed = on_state});
    }

    uv_signal_t terminate;
    uv_signal_init(loop, &terminate);
    uv_signal_start(&terminate, on_terminate, SIGTERM);
    uv_run(loop, UV_RUN_DEFAULT);
    return uv_loop_close(loop) < 0;
}
