// One API server as an apply sees it: blocking calls that fail at once after one went unanswered,
// and the kinds that it serves.
#pragma once

#include "apply/plan.h"
#include "base/map.h"
#include "kube/client/sync.h"

struct cluster {
    struct kube_sync api;
    const char *title;  // "the guest cluster"
    const char *reason; // for conditions, when it is lost: "GuestClusterUnreachable"

    const char *lost; // why it did not answer; further calls fail at once until clusters_forget
    struct map discovery;
    struct arena arena;
};

// `clients` has no management cluster unless the control plane is hosted. The times are as in
// struct kube_sync.
void clusters_open(struct cluster clusters[CLUSTER_ROLES], struct kube_thread *thread,
                   struct kube_client *const clients[CLUSTER_ROLES], int64_t deadline_ms,
                   int64_t shortest_call_ms);
// Drops what has been learnt of them, and so frees their memory.
void clusters_forget(struct cluster clusters[CLUSTER_ROLES]);

struct kube_answer cluster_send(struct cluster *cluster, struct arena *arena, const char *method,
                                const char *path, const struct json *body);
struct kube_answer cluster_get(struct cluster *cluster, struct arena *arena, const char *path);
// The body holds only `fields`, as in kube_trim.
struct kube_answer cluster_get_fields(struct cluster *cluster, struct arena *arena,
                                      const char *path, const char *fields);
// As kube_sync_pages.
struct kube_answer cluster_each(struct cluster *cluster, struct arena *arena, const char *path,
                                const char *fields,
                                void (*visit)(void *context, const struct json *object),
                                void *context);
// A forced server-side apply under strict field validation.
struct kube_answer cluster_apply(struct cluster *cluster, struct arena *arena, const char *path,
                                 const struct json *object, bool dry_run);
// The answer's body is the APIResourceList of that version. It is remembered.
struct kube_answer cluster_discover(struct cluster *cluster, const char *api_version);

// The entry for a kind in such a list, or NULL.
const struct json *discovery_find_kind(const struct json *list, const char *kind);
// Whether the same request may well succeed later.
bool answer_is_transient(const struct kube_answer *answer);
