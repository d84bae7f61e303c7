#include "share/observe.h"

#include "base/str.h"

// The facts, and for each that is not good, why.
struct findings {
    struct mount_facts facts;
    const struct share *share;
    const char *about_share, *about_backing;
};

const char *describe_missing_share(struct arena *arena, const struct share_user *user)
{
    const struct share_kinds *kinds = &share_kinds[user->type];
    return arena_printf(arena,
                        "there is no %s %s; correct volumeAttributes.%s, or have the share created",
                        kinds->share.kind, user->share, kinds->attribute);
}

const char *describe_backing_trouble(struct arena *arena, enum share_type type,
                                     const struct share *share, const char *refusal)
{
    const struct share_kinds *kinds = &share_kinds[type];
    const char *subject =
        arena_printf(arena, "%s %s refers to %s %s/%s", kinds->share.kind, share->meta.name,
                     kinds->backing.kind, share->backing_namespace, share->backing_name);
    if (!refusal)
        return arena_printf(arena, "%s, which does not exist; its owner must create it", subject);
    return arena_printf(arena, "%s, and its owner must let Orlop get, list and watch that: %s",
                        subject, refusal);
}

static void find_share(const struct share_mount *mount, struct arena *arena, struct findings *found)
{
    const struct share_user *user = &mount->use.user;
    const struct kube_cache *cache = mount->shares->watches[user->type].cache;
    const struct share *share = kube_cache_get(cache, NULL, user->share);
    enum kube_cache_state state = kube_cache_state(cache);
    struct err err = {0};
    if (!share && (state == KUBE_CACHE_CURRENT || state == KUBE_CACHE_NOT_SERVED)) {
        found->facts.share = PRESENCE_MISSING;
        found->about_share = describe_missing_share(arena, user);
    } else if (!share || state != KUBE_CACHE_CURRENT) {
        found->about_share = kube_cache_problem(cache);
    } else if (share_validate(user->type, share, &err) < 0) {
        found->facts.share = PRESENCE_UNUSABLE;
        found->about_share = arena_strdup(arena, err.msg);
    } else {
        found->facts.share = PRESENCE_THERE;
        found->share = share;
    }
}

// Holds the backing that the share refers to. Its watch is kept through an API outage, and dropped
// when the share is missing or invalid, or access is denied.
static void aim_backing(struct share_mount *mount, const struct findings *found)
{
    const struct mount_facts *facts = &found->facts;
    bool wanted = (facts->refresh || !facts->filled) && facts->verdict != VERDICT_DENIED;
    if (wanted && facts->share == PRESENCE_UNKNOWN)
        return;
    struct backing *old = mount->backing;
    mount->backing = wanted && found->share ? backing_hold(&mount->shares->backings,
                                                           mount->use.user.type, found->share)
                                            : NULL;
    backing_drop(old);
}

static void find_backing(struct share_mount *mount, struct arena *arena, struct findings *found)
{
    struct backing *backing = mount->backing;
    if (!backing || !found->share)
        return;
    enum share_type type = mount->use.user.type;
    enum kube_cache_state state = kube_cache_state(backing->cache);
    const char *problem = kube_cache_problem(backing->cache);
    found->facts.retargeted = mount->origin != backing->origin;
    if (state == KUBE_CACHE_FORBIDDEN) {
        found->facts.backing = PRESENCE_UNUSABLE;
        found->about_backing = describe_backing_trouble(arena, type, found->share, problem);
    } else if (state != KUBE_CACHE_CURRENT) {
        found->about_backing = problem;
    } else if (!backing_object(backing)) {
        found->facts.backing = PRESENCE_MISSING;
        found->about_backing = describe_backing_trouble(arena, type, found->share, NULL);
    } else {
        found->facts.backing = PRESENCE_THERE;
        if (mount->reviewed_serial != backing->serial)
            grant_require_review(mount->grant);
        mount->reviewed_serial = backing->serial;
    }
}

static const char *explain(const struct share_mount *mount, enum mount_state state,
                           const struct findings *found)
{
    if (state == MOUNT_CURRENT || state == MOUNT_PINNED)
        return NULL;
    if (state == MOUNT_DENIED)
        return mount->grant->reason;
    const char *review = mount->grant->verdict == VERDICT_UNKNOWN ? mount->grant->reason : NULL;
    return str_or(found->about_share, str_or(found->about_backing, review));
}

struct observation mount_observe(struct share_mount *mount, struct arena *arena)
{
    struct shares *shares = mount->shares;
    struct findings found = {.facts = {.disabled = shares->gate.state == GATE_OFF,
                                       .refresh = mount->use.refresh,
                                       .filled = mount->origin}};
    if (found.facts.disabled) {
        mount_release_watches(mount);
        return (struct observation){mount_decide(&found.facts), gate_obstacle(&shares->gate)};
    }
    if (!mount->grant)
        mount->grant = grant_hold(&shares->grants, &mount->use.user);
    found.facts.verdict = mount->grant->verdict;
    find_share(mount, arena, &found);
    aim_backing(mount, &found);
    find_backing(mount, arena, &found);
    found.facts.verdict = mount->grant->verdict;

    struct mount_decision decision = mount_decide(&found.facts);
    struct err err = {0};
    if (decision.files == FILES_WRITE && mount->backing &&
        mount->written_serial != mount->backing->serial &&
        backing_decode(mount->backing, &err) < 0) {
        found.facts.backing = PRESENCE_UNUSABLE;
        found.about_backing = arena_strdup(arena, err.msg);
        decision = mount_decide(&found.facts);
    }
    return (struct observation){decision, explain(mount, decision.state, &found)};
}
