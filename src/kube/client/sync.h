// The API server for sequential code: every function here blocks until its answer has come. A
// command turns a loop of its own meanwhile. The applier runs on a kube_thread, and borrows a
// client that belongs to the loop thread.
#pragma once

#include "kube/client/sync_thread.h"
#include "kube/object.h"

struct kube_sync {
    // A command sets these two. The first call connects, and kube_sync_close disconnects.
    const char *const *kubeconfig_paths; // as for kube_client_new
    struct arena *arena;                 // holds the replies of the functions that take no arena

    // The body of a kube_thread sets these. A call may last until the deadline, or for
    // `shortest_call_ms` if that is longer.
    struct kube_client *client;
    struct kube_thread *thread;
    int64_t deadline_ms, shortest_call_ms;
};

// For a command, also before long work during which nobody would turn the loop and answer the
// server's pings. A later call connects again.
void kube_sync_close(struct kube_sync *api);

#define auto_kube_sync __attribute__((cleanup(kube_sync_close)))

struct kube_answer {
    int status; // HTTP's; 0 when no answer came, so a write may or may not have happened
    int code;   // a negative errno, or 0 for 2xx; 404 is -ENOENT
    struct json *body;
    const char *message; // NULL for 2xx; unlike an err's, of any length
};

// A negative errno ends the list.
typedef int kube_visit_fn(void *context, const struct json *object);

// One request. The answer lives in `arena`, and its body holds only `fields` (see kube_trim).
struct kube_answer kube_sync_exchange(struct kube_sync *api, struct arena *arena,
                                      const struct kube_request *request, const char *fields);
// Hands `fields` of each object of the list at `path`, which may have a query, to `visit`, which
// may make calls. Holds one page at a time. The answer has no body; if `visit` ended the list, it
// has that code and no message.
struct kube_answer kube_sync_pages(struct kube_sync *api, struct arena *arena, const char *path,
                                   const char *fields, kube_visit_fn *visit, void *context);

// The rest is shorthand for those two, for callers that need no HTTP status.

// `ret` may be NULL.
int kube_sync_send(struct kube_sync *api, const struct kube_request *request, struct json **ret,
                   struct err *err);
// PATCH is a merge patch, and `body` may be NULL. A GET of a list goes page by page, and gives an
// object with "items" alone.
int kube_sync_call(struct kube_sync *api, const char *method, const char *path,
                   const struct json *body, struct json **ret, struct err *err);
// A GET for which absence is no failure: *ret is then NULL.
int kube_sync_find(struct kube_sync *api, const char *path, struct json **ret, struct err *err);
// A kind that is not served has no objects. Name `fields` wherever a tenant can make or change the
// objects, so that their size cannot exhaust memory.
int kube_sync_each(struct kube_sync *api, const char *path, const char *fields,
                   kube_visit_fn *visit, void *context, struct err *err);
// The same, into an array.
int kube_sync_list(struct kube_sync *api, const char *path, const char *fields, struct json **ret,
                   struct err *err);
// The path of a kind's list in all namespaces. `selector` is NULL or an escaped query, such as
// "labelSelector=a%3Db".
const char *kube_sync_list_path(struct kube_sync *api, const struct kube_kind *kind,
                                const char *selector);

// Paces a loop that waits until something is so:
//
//     struct kube_wait wait = kube_wait_for(timeout_ms);
//     do {
//         if (is_so())
//             return 0;
//     } while (kube_wait_pause(&wait));
//     return -ETIMEDOUT;
struct kube_wait {
    int64_t deadline_ms;
    unsigned pause_ms;
    unsigned longest_pause_ms;  // if set, the pauses grow from `pause_ms` to this
    struct kube_thread *thread; // set by its body, so that cancelling it ends the wait
    unsigned pauses;
};

// A command's wait, with five attempts a second.
struct kube_wait kube_wait_for(int64_t timeout_ms);
// Sleeps until the next attempt, the last of which falls on the deadline. False if there is none.
bool kube_wait_pause(struct kube_wait *wait);
