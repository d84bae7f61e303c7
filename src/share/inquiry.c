#include "share/inquiry.h"

#include "share/observe.h"

enum { HTTP_NOT_FOUND = 404 };

static void on_reviewed(struct review *review, const struct review_answer *answer)
{
    struct inquiry *inquiry = CONTAINER_OF(review, struct inquiry, review);
    bool denied = answer->verdict == VERDICT_DENIED || answer->refused;
    if (answer->verdict == VERDICT_ALLOWED)
        inquiry->done(inquiry, INQUIRY_PASSED, GRPC_OK, answer->reason);
    else
        inquiry->done(inquiry, INQUIRY_ACCESS, denied ? GRPC_PERMISSION_DENIED : GRPC_INTERNAL,
                      answer->reason);
}

static void on_share(void *context, const struct kube_reply *reply)
{
    struct inquiry *inquiry = context;
    const struct share_user *user = &inquiry->review.user;
    const struct kube_kind *kind = &share_kinds[user->type].share;
    auto_arena struct arena arena = {0};
    struct err err = {0};
    inquiry->call = NULL;
    if (!reply->err)
        inquiry->share = (struct share *)kube_object_decode(kind, reply->body);

    if (reply->status == HTTP_NOT_FOUND) {
        inquiry->done(inquiry, INQUIRY_SHARE, GRPC_INVALID_ARGUMENT,
                      describe_missing_share(&arena, user));
    } else if (!inquiry->share) {
        inquiry->done(inquiry, INQUIRY_SHARE, GRPC_INTERNAL,
                      arena_printf(&arena, "%s %s cannot be read: %s", kind->kind, user->share,
                                   reply->err ? reply->err->msg : "the answer is malformed"));
    } else if (share_validate(user->type, inquiry->share, &err) < 0) {
        inquiry->done(inquiry, INQUIRY_SHARE, GRPC_INVALID_ARGUMENT, err.msg);
    } else {
        // A share that is newer than the cache must not count as missing once it is mounted.
        struct kube_cache *cache = inquiry->shares->watches[user->type].cache;
        if (cache) {
            kube_cache_absorb(cache, reply->body);
            kube_cache_retry_now(cache);
        }
        review_start(&inquiry->review);
    }
}

void inquiry_start(struct inquiry *inquiry)
{
    struct kube_client *client = inquiry->shares->options.client;
    const struct share_user *user = &inquiry->review.user;
    const struct kube_kind *kind = &share_kinds[user->type].share;
    auto_arena struct arena arena = {0};
    const struct kube_request request = {
        .method = "GET",
        .path = kube_path(&arena, kind->api_version, kind->plural, NULL, user->share)};
    inquiry->review.client = client;
    inquiry->review.done = on_reviewed;
    list_append(&inquiry->shares->inquiries, &inquiry->link);
    inquiry->call = kube_client_send(client, &request, on_share, inquiry);
}

void inquiry_end(struct inquiry *inquiry)
{
    if (inquiry->call)
        kube_call_cancel(inquiry->call);
    review_cancel(&inquiry->review);
    list_remove(&inquiry->shares->inquiries, &inquiry->link);
    free(inquiry->share);
}

void inquiries_stop(struct shares *shares)
{
    LIST_FOREACH (struct inquiry, inquiry, &shares->inquiries)
        inquiry->done(inquiry, INQUIRY_SHARE, GRPC_UNAVAILABLE, "Orlop is stopping");
}
