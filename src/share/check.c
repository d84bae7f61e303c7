// `orlop share check`: a mount's checks, each with its outcome in words.
#include <sys/prctl.h>

#include "base/str.h"
#include "kube/name.h"
#include "share/observe.h"
#include "share/publish_check.h"

enum { HTTP_FORBIDDEN = 403 };

struct check {
    struct publish_check publish_check;
    struct arena arena;
    struct json *steps;
    bool allowed;
    const char *denial;
    void (*done)(void *context, const struct json *answer, const struct err *err);
    void *context;
};

static void add_step(struct check *check, const char *step, bool passed, const char *message)
{
    json_append(check->steps, json_build(&check->arena, "{step: %s, passed: %d, message: %s}", step,
                                         passed, message));
    check->allowed &= passed;
}

// `trouble` says why the check could not be made, or is NULL.
static void finish(struct check *check, const char *trouble)
{
    struct err err = {0};
    if (trouble)
        err_format(&err, -EAGAIN, "%s", trouble);
    publish_check_end(&check->publish_check);
    check->done(check->context,
                trouble ? NULL
                        : json_build(&check->arena, "{allowed: %d, steps: %p}", check->allowed,
                                     (void *)check->steps),
                trouble ? &err : NULL);
    arena_free(&check->arena);
    free(check);
}

static void on_backing(void *context, const struct kube_reply *reply)
{
    struct check *check = context;
    enum share_type type = check->publish_check.review.user.type;
    check->publish_check.call = NULL;
    if (reply->err && reply->status != HTTP_FORBIDDEN) {
        finish(check, reply->err->msg);
        return;
    }
    const struct json *item = json_first(json_member(reply->body, "items"));
    auto_free struct kube_object *object = kube_object_decode(&share_kinds[type].backing, item);
    struct share_content *content = NULL;
    struct err err = {0};
    if (!object)
        add_step(check, "backing", false,
                 describe_backing_trouble(&check->arena, type, check->publish_check.share,
                                          reply->err ? reply->err->msg : NULL));
    else if (share_content_new((struct backing_object *)object, &content, &err) < 0)
        add_step(check, "backing", false, err.msg);
    else
        add_step(check, "backing", true,
                 arena_printf(&check->arena, "Orlop can read it; keys: %zu", content->count));
    share_content_drop(content);
    finish(check, NULL);
}

// Reads it with a list request, since `list` is the permission that a mount needs.
static void read_backing(struct check *check)
{
    struct publish_check *publish_check = &check->publish_check;
    const struct kube_kind *kind = &share_kinds[publish_check->review.user.type].backing;
    const struct kube_request request = {
        .method = "GET",
        .path = arena_printf(&check->arena, "%s?fieldSelector=metadata.name%%3D%s",
                             kube_path(&check->arena, kind->api_version, kind->plural,
                                       publish_check->share->backing_namespace, NULL),
                             publish_check->share->backing_name)};
    const struct kube_trim trim = {.fields = "metadata.name metadata.namespace data binaryData",
                                   .is_list = true};
    prctl(PR_SET_DUMPABLE, 0); // keeps the Secret out of a core dump, even with the gate off
    publish_check->call =
        kube_client_send_trimmed(publish_check->review.client, &request, &trim, on_backing, check);
}

static void on_wider_review(struct review *review, const struct review_answer *answer)
{
    struct check *check = CONTAINER_OF(review, struct check, publish_check.review);
    const char *message = check->denial;
    if (answer->verdict == VERDICT_ALLOWED)
        message = arena_printf(&check->arena,
                               "%s. It has access through a group, but of groups only "
                               "system:serviceaccounts counts here (%s)",
                               message, answer->reason);
    add_step(check, "access", false, message);
    read_backing(check);
}

static void on_checked(struct publish_check *publish_check, enum publish_check_step step,
                       enum grpc_code code, const char *message)
{
    struct check *check = CONTAINER_OF(publish_check, struct check, publish_check);
    if (code == GRPC_INTERNAL || code == GRPC_UNAVAILABLE) {
        finish(check, message);
        return;
    }
    if (step == PUBLISH_CHECK_SHARE) {
        add_step(check, "share", false, message);
        finish(check, NULL);
        return;
    }
    add_step(check, "share", true,
             arena_printf(&check->arena, "it refers to %s %s/%s",
                          share_kinds[publish_check->review.user.type].backing.kind,
                          publish_check->share->backing_namespace,
                          publish_check->share->backing_name));
    if (step == PUBLISH_CHECK_PASSED) {
        add_step(check, "access", true, message);
        read_backing(check);
        return;
    }
    // `kubectl auth can-i` counts more of the account's groups than a mount does. Ask that way too,
    // so that the answer can explain why the two differ.
    check->denial = arena_strdup(&check->arena, message);
    publish_check->review.all_groups = true;
    publish_check->review.done = on_wider_review;
    review_start(&publish_check->review);
}

static int read_question(struct arena *arena, const struct json *question, struct share_user *user,
                         struct err *err)
{
    const char *kind = json_get_string(question, "kind");
    user->type = 0;
    while (user->type < SHARE_TYPES && !str_eq(share_kinds[user->type].share.kind, kind))
        user->type++;
    user->share = arena_strdup(arena, str_or(json_get_string(question, "share"), ""));
    user->namespace = arena_strdup(arena, str_or(json_get_string(question, "namespace"), ""));
    user->account = arena_strdup(arena, str_or(json_get_string(question, "serviceAccount"), ""));
    if (user->type == SHARE_TYPES)
        return err_set(err, -EINVAL, "a share is a SharedSecret or a SharedConfigMap");
    const char *wrong = !kube_is_name(user->share)             ? user->share
                        : !kube_is_label_name(user->namespace) ? user->namespace
                        : !kube_is_name(user->account)         ? user->account
                                                               : NULL;
    return wrong ? err_set(err, -EINVAL, "\"%.80s\" is not a valid Kubernetes name", wrong) : 0;
}

void shares_check(struct shares *shares, const struct json *question,
                  void (*done)(void *context, const struct json *answer, const struct err *err),
                  void *context)
{
    struct check *check = xmalloc(sizeof *check);
    *check = (struct check){.publish_check = {.shares = shares, .done = on_checked},
                            .allowed = true,
                            .done = done,
                            .context = context};
    struct err err = {0};
    if (read_question(&check->arena, question, &check->publish_check.review.user, &err) < 0) {
        arena_free(&check->arena);
        free(check);
        done(context, NULL, &err);
        return;
    }
    const char *obstacle = gate_obstacle(&shares->gate);
    check->steps = json_new(&check->arena, JSON_ARRAY);
    add_step(check, "driver", !obstacle, str_or(obstacle, "shared resources are on"));
    publish_check_start(&check->publish_check);
}
