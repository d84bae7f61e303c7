#include "share/publish_check.h"

#include "share/observe.h"

enum { HTTP_NOT_FOUND = 404 };

static void on_reviewed(struct review *review, const struct review_answer *answer)
{
    struct publish_check *publish_check = CONTAINER_OF(review, struct publish_check, review);
    bool denied = answer->verdict == VERDICT_DENIED || answer->refused;
    if (answer->verdict == VERDICT_ALLOWED)
        publish_check->done(publish_check, PUBLISH_CHECK_PASSED, GRPC_OK, answer->reason);
    else
        publish_check->done(publish_check, PUBLISH_CHECK_ACCESS,
                            denied ? GRPC_PERMISSION_DENIED : GRPC_INTERNAL, answer->reason);
}

static void on_share(void *context, const struct kube_reply *reply)
{
    struct publish_check *publish_check = context;
    const struct share_user *user = &publish_check->review.user;
    const struct kube_kind *kind = &share_kinds[user->type].share;
    auto_arena struct arena arena = {0};
    struct err err = {0};
    publish_check->call = NULL;
    if (!reply->err)
        publish_check->share = (struct share *)kube_object_decode(kind, reply->body);

    if (reply->status == HTTP_NOT_FOUND) {
        publish_check->done(publish_check, PUBLISH_CHECK_SHARE, GRPC_INVALID_ARGUMENT,
                            describe_missing_share(&arena, user));
    } else if (!publish_check->share) {
        publish_check->done(publish_check, PUBLISH_CHECK_SHARE, GRPC_INTERNAL,
                            arena_printf(&arena, "%s %s cannot be read: %s", kind->kind,
                                         user->share,
                                         reply->err ? reply->err->msg : "the answer is malformed"));
    } else if (share_validate(user->type, publish_check->share, &err) < 0) {
        publish_check->done(publish_check, PUBLISH_CHECK_SHARE, GRPC_INVALID_ARGUMENT, err.msg);
    } else {
        // A share that is newer than the cache must not count as missing once it is mounted.
        struct kube_cache *cache = publish_check->shares->watches[user->type].cache;
        if (cache) {
            kube_cache_absorb(cache, reply->body);
            kube_cache_retry_now(cache);
        }
        review_start(&publish_check->review);
    }
}

void publish_check_start(struct publish_check *publish_check)
{
    struct kube_client *client = publish_check->shares->options.client;
    const struct share_user *user = &publish_check->review.user;
    const struct kube_kind *kind = &share_kinds[user->type].share;
    auto_arena struct arena arena = {0};
    const struct kube_request request = {
        .method = "GET",
        .path = kube_path(&arena, kind->api_version, kind->plural, NULL, user->share)};
    publish_check->review.client = client;
    publish_check->review.done = on_reviewed;
    list_append(&publish_check->shares->publish_checks, &publish_check->link);
    publish_check->call = kube_client_send(client, &request, on_share, publish_check);
}

void publish_check_end(struct publish_check *publish_check)
{
    if (publish_check->call)
        kube_call_cancel(publish_check->call);
    review_cancel(&publish_check->review);
    list_remove(&publish_check->shares->publish_checks, &publish_check->link);
    free(publish_check->share);
}

void publish_checks_stop(struct shares *shares)
{
    LIST_FOREACH (struct publish_check, publish_check, &shares->publish_checks)
        publish_check->done(publish_check, PUBLISH_CHECK_SHARE, GRPC_UNAVAILABLE,
                            "Orlop is stopping");
}
