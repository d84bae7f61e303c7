#include "share/grants.h"

#include "base/backoff.h"
#include "base/clock.h"
#include "base/str.h"

enum {
    GATHER_MS = 100,     // one review serves a burst of changes
    POLL_MS = 15000,     // while RBAC cannot be watched
    ROUTINE_MS = 600000, // for authorizers other than RBAC, which announce nothing
    FIRST_RETRY_MS = 500,
    LONGEST_RETRY_MS = 10000,
};

// The authorizer learns of a change through a watch of its own, which may be slower than ours.
static const int follow_up_ms[] = {2000, 10000};

static void review_by(struct grant *grant, int64_t due_ms)
{
    if (due_ms < grant->due_ms)
        grant->due_ms = due_ms;
    grant->grants->wake(grant->grants->context);
}

// NULL stands for every namespace.
static void review_soon(struct grants *grants, const char *namespace)
{
    MAP_FOREACH (struct grant, grant, &grants->by_key) {
        if (namespace && !str_eq(namespace, grant->review.user.namespace))
            continue;
        grant->follow_ups_done = 0;
        review_by(grant, clock_steady_ms() + GATHER_MS);
    }
}

static void on_rbac_changed(void *context, const struct kube_object *old,
                            const struct kube_object *current)
{
    review_soon(context, str_or((current ? current : old)->namespace, NULL));
}

static void on_rbac_state_changed(void *context)
{
    review_soon(context, NULL);
}

static bool rbac_is_watched(const struct grants *grants)
{
    for (size_t i = 0; i < RBAC_KINDS; i++)
        if (kube_cache_state(grants->rbac[i]) != KUBE_CACHE_CURRENT)
            return false;
    return true;
}

const char *grants_watch_refusal(const struct grants *grants)
{
    for (size_t i = 0; i < RBAC_KINDS; i++)
        if (grants->rbac[i] && kube_cache_state(grants->rbac[i]) == KUBE_CACHE_FORBIDDEN)
            return kube_cache_problem(grants->rbac[i]);
    return NULL;
}

static void on_reviewed(struct review *review, const struct review_answer *answer)
{
    struct grant *grant = CONTAINER_OF(review, struct grant, review);
    // This review began before grant_require_review, so the server may have answered it before a
    // revocation. Ask again.
    if (grant->needs_review && answer->verdict == VERDICT_ALLOWED) {
        review_by(grant, 0);
        return;
    }
    if (answer->verdict != VERDICT_UNKNOWN || grant->verdict != VERDICT_DENIED) {
        grant->verdict = answer->verdict;
        free(grant->reason);
        grant->reason = xstrdup(answer->reason);
    }
    int64_t pause_ms;
    if (answer->verdict == VERDICT_UNKNOWN) {
        pause_ms = backoff_next_ms(&grant->failures, FIRST_RETRY_MS, LONGEST_RETRY_MS);
    } else {
        grant->failures = 0;
        if (grant->follow_ups_done < ARRAY_LEN(follow_up_ms))
            pause_ms = follow_up_ms[grant->follow_ups_done++];
        else
            pause_ms = rbac_is_watched(grant->grants) ? ROUTINE_MS : POLL_MS;
    }
    review_by(grant, clock_steady_ms() + pause_ms);
}

struct grant *grant_hold(struct grants *grants, const struct share_user *user)
{
    struct arena arena = {0};
    const char *key = arena_printf(&arena, "%d/%s/%s/%s", user->type, user->share, user->namespace,
                                   user->account);
    struct grant *grant = map_get(&grants->by_key, key);
    if (grant) {
        arena_free(&arena);
        grant->holders++;
        return grant;
    }
    grant = xmalloc(sizeof *grant);
    *grant = (struct grant){.grants = grants, .key = key, .holders = 1};
    grant->review = (struct review){
        .client = grants->client,
        .user = {user->type, arena_strdup(&arena, user->share),
                 arena_strdup(&arena, user->namespace), arena_strdup(&arena, user->account)},
        .done = on_reviewed,
    };
    grant->arena = arena;
    map_put(&grants->by_key, key, grant);
    grants->wake(grants->context);
    return grant;
}

void grant_drop(struct grant *grant)
{
    if (!grant || --grant->holders)
        return;
    struct grants *grants = grant->grants;
    map_remove(&grants->by_key, grant->key);
    review_cancel(&grant->review);
    arena_free(&grant->arena);
    free(grant->reason);
    free(grant);
    if (grants->by_key.count)
        return;
    map_free(&grants->by_key);
    for (size_t i = 0; i < RBAC_KINDS; i++) {
        if (grants->rbac[i])
            kube_cache_stop(grants->rbac[i]);
        grants->rbac[i] = NULL;
    }
}

static void forget_verdict(struct grant *grant)
{
    grant->verdict = VERDICT_UNKNOWN;
    free(grant->reason);
    grant->reason = NULL;
}

void grant_require_review(struct grant *grant)
{
    if (grant->verdict == VERDICT_ALLOWED)
        forget_verdict(grant);
    grant->needs_review = true;
    review_by(grant, 0);
}

void grant_suspend_denial(struct grant *grant)
{
    if (grant->verdict != VERDICT_DENIED)
        return;
    forget_verdict(grant);
    review_cancel(&grant->review);
    review_by(grant, 0);
}

int64_t grants_tick(struct grants *grants, int64_t now_ms)
{
    for (size_t i = 0; i < RBAC_KINDS && grants->by_key.count; i++) {
        const struct kube_cache_options options = {.kind = &rbac_kinds[i],
                                                   .changed = on_rbac_changed,
                                                   .state_changed = on_rbac_state_changed,
                                                   .context = grants};
        if (!grants->rbac[i])
            grants->rbac[i] = kube_cache_new(grants->client, &options);
    }
    int64_t next_ms = INT64_MAX;
    MAP_FOREACH (struct grant, grant, &grants->by_key) {
        if (grant->review.call)
            continue;
        if (grant->due_ms <= now_ms) {
            grant->due_ms = INT64_MAX;
            grant->needs_review = false;
            review_start(&grant->review);
        }
        next_ms = grant->due_ms < next_ms ? grant->due_ms : next_ms;
    }
    return next_ms;
}
