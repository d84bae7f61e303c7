// The standing verdict for each pair of a service account and a share that is mounted, kept current
// by watching RBAC. With no grant held, nothing is watched.
#pragma once

#include "base/map.h"
#include "kube/cache/cache.h"
#include "share/review.h"

// Zero it, and set the first three members.
struct grants {
    struct kube_client *client;
    void (*wake)(void *context); // a verdict has come, or grants_tick has work
    void *context;
    struct map by_key;
    struct kube_cache *rbac[RBAC_KINDS];
};

struct grant {
    struct grants *grants;
    struct arena arena;
    const char *key;
    unsigned holders;
    struct review review;
    enum verdict verdict; // a denial stands through failed reviews
    char *reason;
    bool needs_review; // grant_require_review was called after the last review began
    int64_t due_ms;    // of the next review, by the steady clock
    unsigned failures, follow_ups_done;
};

struct grant *grant_hold(struct grants *grants, const struct share_user *user);
// Takes NULL.
void grant_drop(struct grant *grant);
// Has the grant reviewed anew, and counts it as allowed only once that has been done.
void grant_require_review(struct grant *grant);
// Sets a denial aside until the next review, when there is reason to think it outdated.
void grant_suspend_denial(struct grant *grant);

// Starts the reviews that are due. Returns when to call it again, or INT64_MAX.
int64_t grants_tick(struct grants *grants, int64_t now_ms);
// Why RBAC may not be watched, which makes revocation slower; or NULL.
const char *grants_watch_refusal(const struct grants *grants);
