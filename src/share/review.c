#include "share/review.h"

#include "base/str.h"

enum { HTTP_FORBIDDEN = 403 };

static void ask(struct review *review);

static void finish(struct review *review, struct review_answer answer)
{
    review->call = NULL;
    review->done(review, &answer);
}

static void fail(struct review *review, const char *what, const char *cause, bool refused)
{
    auto_free char *reason = xprintf("%s: %s", what, cause);
    finish(review, (struct review_answer){VERDICT_UNKNOWN, refused, reason});
}

static void on_readiness(void *context, const struct kube_reply *reply)
{
    struct review *review = context;
    if (reply->err) {
        fail(review, "the API server is not ready to review access", reply->err->msg, false);
        return;
    }
    review->server_ready = true;
    ask(review);
}

static void deny(struct review *review)
{
    const struct share_user *user = &review->user;
    const struct kube_kind *kind = &share_kinds[user->type].share;
    auto_free char *reason = xprintf(
        "service account %s/%s may not use %s %s; in namespace %s, bind it to a role with verb use "
        "on %s." SHARE_GROUP " named %s",
        user->namespace, user->account, kind->kind, user->share, user->namespace, kind->plural,
        user->share);
    finish(review, (struct review_answer){VERDICT_DENIED, false, reason});
}

static void on_answer(void *context, const struct kube_reply *reply)
{
    struct review *review = context;
    const char *trouble = json_get_string(reply->body, "status.evaluationError");
    if (reply->err) {
        fail(review, "access cannot be reviewed", reply->err->msg, reply->status == HTTP_FORBIDDEN);
    } else if (json_get_bool(reply->body, "status.allowed")) {
        const char *reason = json_get_string(reply->body, "status.reason");
        finish(review, (struct review_answer){VERDICT_ALLOWED, false, str_or(reason, "allowed")});
    } else if (!json_is(json_get(reply->body, "status.allowed"), JSON_BOOL)) {
        fail(review, "access cannot be reviewed", str_or(trouble, "the answer is malformed"),
             false);
    } else if (review->server_ready) {
        // A denial with an evaluationError is still a denial: RBAC reports a deleted role that way.
        deny(review);
    } else {
        // A server that is starting denies everything until it has loaded its roles, so only a
        // denial that follows a sign of readiness is believed.
        const struct kube_request readiness = {.method = "GET", .path = "/readyz"};
        review->call = kube_client_send(review->client, &readiness, on_readiness, review);
    }
}

static void ask(struct review *review)
{
    const struct share_user *user = &review->user;
    auto_arena struct arena arena = {0};
    const char *groups[] = {"system:serviceaccounts", NULL, "system:authenticated", NULL};
    if (review->all_groups)
        groups[1] = arena_printf(&arena, "system:serviceaccounts:%s", user->namespace);
    const struct kube_request request = {
        .method = "POST",
        .path = "/apis/authorization.k8s.io/v1/subjectaccessreviews",
        .body = json_build(
            &arena,
            "{apiVersion: 'authorization.k8s.io/v1', kind: SubjectAccessReview, spec: {user: %s, "
            "groups: %p, resourceAttributes: {verb: use, group: %s, resource: %s, name: %s, "
            "namespace: %s}}}",
            arena_printf(&arena, "system:serviceaccount:%s:%s", user->namespace, user->account),
            (void *)json_new_strings(&arena, groups), SHARE_GROUP,
            share_kinds[user->type].share.plural, user->share, user->namespace),
    };
    review->call = kube_client_send(review->client, &request, on_answer, review);
}

void review_start(struct review *review)
{
    review->server_ready = false;
    ask(review);
}

void review_cancel(struct review *review)
{
    if (review->call)
        kube_call_cancel(review->call);
    review->call = NULL;
}
