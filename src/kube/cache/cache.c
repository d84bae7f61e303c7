// Feeds a mirror: lists page by page, watches, and starts over when either fails.
#include "kube/cache/cache.h"

#include <inttypes.h>

#include "base/backoff.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/random.h"
#include "base/str.h"
#include "kube/cache/mirror.h"
#include "kube/cache/splitter.h"
#include "kube/client/client_internal.h"
#include "kube/name.h"

enum {
    PAGE_ITEMS = 500,
    PAGE_SHRINK_FACTOR = 8,
    HEAVY_PAGE_BYTES = 16 * 1024 * 1024,
    SLOW_PAGE_MS = 30000,
    FIRST_RETRY_MS = 200,
    SLOWEST_RETRY_MS = 30000,
    HEALTHY_WATCH_MS = 5000, // one that lasted this long resets the backoff
    WATCH_SECONDS = 300,     // at least, and at most twice that
    SINGLE_WATCH_SECONDS = 1800,
    WATCH_GRACE_SECONDS = 30,
    QUIET_WATCH_MS = 130000, // two bookmarks are overdue by then
};

struct kube_cache {
    uv_timer_t retry;
    struct kube_client *client;
    struct kube_observer observer;
    struct mirror mirror;
    void (*state_changed)(void *context); // NULL once stopped
    char *path;                           // ends in "?" or "&"
    // It holds one object, by name. Hundreds of those would keep the daemon awake with their
    // bookmarks, which save nothing where a list is so short.
    bool is_single;

    enum kube_cache_state state;
    char *problem;
    unsigned failures;
    unsigned history;       // the client's, when the list began
    struct kube_call *call; // a page or the watch
    struct splitter splitter;
    unsigned page_items;
    size_t page_bytes;
    int64_t page_asked_ms;
    int64_t watch_opened_ms;             // 0 unless a watch is open
    struct kube_cache *first, *follower; // see kube_cache_list_after
    bool awaits_first, stopped;
};

static void set_state(struct kube_cache *cache, enum kube_cache_state state, const char *problem)
{
    free(cache->problem);
    cache->problem = xstrdup(problem);
    if (state == cache->state)
        return;
    cache->state = state;
    if (cache->state_changed)
        cache->state_changed(cache->mirror.context);
}

static void end_call(struct kube_cache *cache)
{
    if (cache->call)
        kube_call_cancel(cache->call);
    cache->call = NULL;
    splitter_free(&cache->splitter);
    if (cache->watch_opened_ms && clock_steady_ms() - cache->watch_opened_ms >= HEALTHY_WATCH_MS)
        cache->failures = 0;
    cache->watch_opened_ms = 0;
}

static void start(uv_timer_t *timer);

static void release_follower(const struct kube_cache *cache)
{
    struct kube_cache *follower = cache->follower;
    if (follower && follower->awaits_first && !follower->stopped) {
        follower->awaits_first = false;
        uv_timer_start(&follower->retry, start, 0, 0);
    }
}

// `reply` is the one that failed, if any.
static void fail(struct kube_cache *cache, const struct kube_reply *reply, const char *reason)
{
    int status = reply ? reply->status : 0;
    end_call(cache);
    auto_free char *problem = xprintf("cannot read %s: %s", cache->mirror.kind->plural, reason);
    enum kube_cache_state state = status == 404   ? KUBE_CACHE_NOT_SERVED
                                  : status == 403 ? KUBE_CACHE_FORBIDDEN
                                                  : KUBE_CACHE_WAITING;
    // A first failure is routine: versions expire and servers restart.
    bool is_news = status == 403 ? state != cache->state : status != 404 && cache->failures == 3;
    log_write(is_news ? LOG_LEVEL_WARN : LOG_LEVEL_DEBUG, "%s", problem);
    uint64_t delay_ms = backoff_next_ms(&cache->failures, FIRST_RETRY_MS, SLOWEST_RETRY_MS);
    uv_timer_start(&cache->retry, start, reply ? kube_retry_delay_ms(reply, delay_ms) : delay_ms,
                   0);
    if (state == KUBE_CACHE_NOT_SERVED) {
        if (cache->state == KUBE_CACHE_CURRENT)
            set_state(cache, KUBE_CACHE_WAITING, problem);
        mirror_begin_list(&cache->mirror);
        mirror_end_list(&cache->mirror, 0);
    }
    set_state(cache, state, problem);
    release_follower(cache);
}

static void fail_and_relist(struct kube_cache *cache, const struct kube_reply *reply,
                            const char *reason)
{
    cache->mirror.version = 0;
    fail(cache, reply, reason);
}

static void on_data(void *context, const char *bytes, size_t size)
{
    struct kube_cache *cache = context;
    struct err err;
    cache->page_bytes += size;
    if (splitter_feed(&cache->splitter, bytes, size, &err) < 0)
        fail_and_relist(cache, NULL, err.msg);
}

static bool on_event(void *context, const struct json *event)
{
    struct kube_cache *cache = context;
    const char *type = json_get_string(event, "type");
    const struct json *object = json_get(event, "object");
    if (str_eq(type, "BOOKMARK"))
        mirror_bookmark(&cache->mirror, kube_version_of(object));
    else if (str_eq(type, "ADDED") || str_eq(type, "MODIFIED") || str_eq(type, "DELETED"))
        mirror_event(&cache->mirror, object, str_eq(type, "DELETED"));
    else if (json_get_int(object, "code", 0) == 429)
        fail(cache, NULL, str_or(json_get_string(object, "message"), "the server is busy"));
    else
        fail_and_relist(cache, NULL,
                        str_or(json_get_string(object, "message"), "the watch failed"));
    return cache->call != NULL;
}

static void on_watch_opened(void *context)
{
    struct kube_cache *cache = context;
    cache->watch_opened_ms = clock_steady_ms();
    set_state(cache, KUBE_CACHE_CURRENT, NULL);
    release_follower(cache);
}

static void watch(struct kube_cache *cache);

static void on_watch_ended(void *context, const struct kube_reply *reply)
{
    struct kube_cache *cache = context;
    cache->call = NULL;
    if (reply->status == 410 || reply->status == 504) {
        fail_and_relist(cache, reply, reply->err->msg); // the version is too old, or too new
    } else if (reply->err && reply->err->code != -ETIME) {
        fail(cache, reply, reply->err->msg);
    } else if (clock_steady_ms() - cache->watch_opened_ms < HEALTHY_WATCH_MS) {
        fail(cache, NULL, "the server ended the watch early");
    } else {
        end_call(cache);
        watch(cache);
    }
}

static void watch(struct kube_cache *cache)
{
    uint64_t least = cache->is_single ? SINGLE_WATCH_SECONDS : WATCH_SECONDS;
    uint64_t seconds = random_between(least, 2 * least);
    auto_free char *path = xprintf(
        "%swatch=true&resourceVersion=%" PRIu64 "&timeoutSeconds=%" PRIu64 "%s", cache->path,
        cache->mirror.version, seconds, cache->is_single ? "" : "&allowWatchBookmarks=true");
    cache->splitter =
        (struct splitter){.found = on_event, .context = cache, .kind = cache->mirror.kind};
    cache->call = kube_call_start(
        cache->client, &(struct kube_request){.method = "GET", .path = path},
        &(struct kube_call_options){.purpose = KUBE_CALL_WATCH,
                                    .deadline_ms = (int64_t)(seconds + WATCH_GRACE_SECONDS) * 1000,
                                    .quiet_ms = cache->is_single ? 0 : QUIET_WATCH_MS,
                                    .opened = on_watch_opened,
                                    .data = on_data,
                                    .done = on_watch_ended,
                                    .context = cache});
}

static bool on_item(void *context, const struct json *item)
{
    struct kube_cache *cache = context;
    mirror_list_item(&cache->mirror, item);
    return cache->call != NULL;
}

static void list_page(struct kube_cache *cache, const char *token);

// The server gives a request a minute, which a full page of huge objects may never fit into.
static void shorten_pages_if_heavy(struct kube_cache *cache)
{
    bool is_heavy = cache->page_bytes > HEAVY_PAGE_BYTES ||
                    clock_steady_ms() - cache->page_asked_ms > SLOW_PAGE_MS;
    if (is_heavy && cache->page_items > PAGE_SHRINK_FACTOR)
        cache->page_items /= PAGE_SHRINK_FACTOR;
}

static void on_page_ended(void *context, const struct kube_reply *reply)
{
    struct kube_cache *cache = context;
    cache->call = NULL;
    shorten_pages_if_heavy(cache);
    if (reply->err) {
        fail(cache, reply, reply->err->msg);
        return;
    }
    auto_arena struct arena arena = {0};
    struct json *list;
    struct err err;
    if (splitter_envelope(&cache->splitter, &arena, &list, &err) < 0 || !kube_version_of(list) ||
        !json_member(list, "items")) {
        fail(cache, NULL, "the response is not a complete list");
        return;
    }
    end_call(cache);
    const char *token = json_get_string(list, "metadata.continue");
    if (!str_empty(token)) {
        list_page(cache, token);
        return;
    }
    cache->page_items = PAGE_ITEMS;
    mirror_end_list(&cache->mirror, kube_version_of(list));
    if (!cache->stopped)
        watch(cache);
}

// The request names no resourceVersion, so the server answers with the present state, never an
// older one.
static void list_page(struct kube_cache *cache, const char *token)
{
    auto_arena struct arena arena = {0};
    const char *path = arena_printf(&arena, "%slimit=%u%s%s", cache->path, cache->page_items,
                                    token ? "&continue=" : "", kube_escape(&arena, token));
    cache->splitter = (struct splitter){
        .is_list = true, .found = on_item, .context = cache, .kind = cache->mirror.kind};
    cache->page_bytes = 0;
    cache->page_asked_ms = clock_steady_ms();
    cache->call = kube_call_start(
        cache->client, &(struct kube_request){.method = "GET", .path = path},
        &(struct kube_call_options){.data = on_data, .done = on_page_ended, .context = cache});
}

static void start(uv_timer_t *timer)
{
    struct kube_cache *cache = timer->data;
    if (cache->client->state != KUBE_CONNECTED)
        return;
    if (cache->mirror.version) {
        watch(cache);
        return;
    }
    const struct kube_cache *first = cache->first;
    cache->awaits_first = first && first->state == KUBE_CACHE_WAITING && first->failures == 0;
    if (cache->awaits_first)
        return;
    cache->history = cache->client->history;
    mirror_begin_list(&cache->mirror);
    list_page(cache, NULL);
}

static void on_client_changed(void *context)
{
    struct kube_cache *cache = context;
    const struct kube_client *client = cache->client;
    end_call(cache);
    uv_timer_stop(&cache->retry);
    cache->awaits_first = false;
    if (client->state == KUBE_CONNECTED) {
        // A server accepts a watch from a version that it has not reached, and stays silent.
        if (cache->history != client->history || cache->mirror.version > client->version_at_connect)
            cache->mirror.version = 0;
        cache->failures = 0;
        uv_timer_start(&cache->retry, start, 0, 0);
    }
    set_state(cache, KUBE_CACHE_WAITING, NULL);
}

static char *collection_path(const struct kube_cache_options *options)
{
    auto_arena struct arena arena = {0};
    struct buf path = {0};
    buf_printf(&path, "%s?",
               kube_path(&arena, options->kind->api_version, options->kind->plural,
                         options->namespace, NULL));
    if (!str_empty(options->field_selector))
        buf_printf(&path, "fieldSelector=%s&", kube_escape(&arena, options->field_selector));
    if (!str_empty(options->label_selector))
        buf_printf(&path, "labelSelector=%s&", kube_escape(&arena, options->label_selector));
    return buf_take(&path);
}

struct kube_cache *kube_cache_new(struct kube_client *client,
                                  const struct kube_cache_options *options)
{
    struct kube_cache *cache = xmalloc(sizeof *cache);
    *cache = (struct kube_cache){
        .client = client,
        .observer = {.changed = on_client_changed, .context = cache},
        .mirror = {.kind = options->kind,
                   .changed = options->changed,
                   .context = options->context,
                   .is_wanted = options->is_wanted},
        .state_changed = options->state_changed,
        .path = collection_path(options),
        .is_single = str_after(options->field_selector, "metadata.name=") != NULL,
        .state = KUBE_CACHE_WAITING,
        .page_items = PAGE_ITEMS,
    };
    kube_client_add_observer(client, &cache->observer);
    uv_timer_init(kube_client_loop(client), &cache->retry);
    cache->retry.data = cache;
    uv_timer_start(&cache->retry, start, 0, 0);
    return cache;
}

static void release(uv_handle_t *handle)
{
    struct kube_cache *cache = handle->data;
    mirror_free(&cache->mirror);
    free(cache->problem);
    free(cache->path);
    free(cache);
}

void kube_cache_stop(struct kube_cache *cache)
{
    cache->stopped = true;
    cache->state_changed = NULL;
    cache->mirror.changed = NULL;
    end_call(cache);
    kube_client_remove_observer(cache->client, &cache->observer);
    uv_close((uv_handle_t *)&cache->retry, release);
}

void kube_cache_list_after(struct kube_cache *cache, struct kube_cache *first)
{
    cache->first = first;
    first->follower = cache;
}

void kube_cache_reconsider(struct kube_cache *cache)
{
    if (!cache->mirror.omissions.count)
        return;
    end_call(cache);
    cache->mirror.version = 0;
    uv_timer_start(&cache->retry, start, 0, 0);
    set_state(cache, KUBE_CACHE_WAITING, NULL);
}

struct omissions *kube_cache_omissions(struct kube_cache *cache)
{
    return &cache->mirror.omissions;
}

const struct kube_kind *kube_cache_kind(const struct kube_cache *cache)
{
    return cache->mirror.kind;
}

// The client's observers are told one by one, and the first may already ask about any cache.
enum kube_cache_state kube_cache_state(const struct kube_cache *cache)
{
    return cache->client->state == KUBE_CONNECTED ? cache->state : KUBE_CACHE_WAITING;
}

const char *kube_cache_problem(const struct kube_cache *cache)
{
    if (cache->client->state != KUBE_CONNECTED)
        return cache->client->message;
    return cache->state == KUBE_CACHE_CURRENT ? NULL : str_or(cache->problem, "not listed yet");
}

void kube_cache_retry_now(struct kube_cache *cache)
{
    // Also for a request under way: it may have left just before the kind was served.
    cache->failures = 0;
    if (cache->state != KUBE_CACHE_WAITING && uv_is_active((uv_handle_t *)&cache->retry))
        uv_timer_start(&cache->retry, start, 0, 0);
}

const void *kube_cache_get(const struct kube_cache *cache, const char *namespace, const char *name)
{
    if (!name || str_empty(namespace))
        return map_get(&cache->mirror.objects, name);
    auto_arena struct arena arena = {0};
    return map_get(&cache->mirror.objects, kube_key(&arena, namespace, name));
}

const struct map *kube_cache_objects(const struct kube_cache *cache)
{
    return &cache->mirror.objects;
}

bool kube_cache_absorb(struct kube_cache *cache, const struct json *object)
{
    return mirror_absorb(&cache->mirror, object);
}

void kube_cache_forget(struct kube_cache *cache, const char *key, const char *uid)
{
    // If the DELETED event has come already, there is no older event left to drop, and none that
    // would end the note.
    const struct kube_object *held = map_get(&cache->mirror.objects, key);
    if (held && str_eq(held->uid, uid))
        mirror_forget(&cache->mirror, key, uid);
}
