// The answers that a real API server gives only for an instant, while it starts.
// wrap: kube_client_send
#include "unit.h"

#include <stdio.h>

#include "share/review.h"

static struct {
    char path[64], body[512];
    kube_reply_fn *done;
    void *context;
} sent;

static int verdicts;
static enum verdict last_verdict;

struct kube_call *__wrap_kube_client_send(struct kube_client *client,
                                          const struct kube_request *request, kube_reply_fn *done,
                                          void *context)
{
    auto_arena struct arena arena = {0};
    snprintf(sent.path, sizeof sent.path, "%s", request->path);
    snprintf(sent.body, sizeof sent.body, "%s",
             request->body ? json_text(&arena, json_member(request->body, "spec")) : "");
    sent.done = done;
    sent.context = context;
    return (struct kube_call *)&sent;
}

static void answer(const char *path_part, int status, const char *template)
{
    auto_arena struct arena arena = {0};
    const struct err err = {-EIO, "it failed"};
    assert_contains(sent.path, path_part);
    sent.done(sent.context, &(struct kube_reply){status, json_build(&arena, template, 0),
                                                 status / 100 == 2 ? NULL : &err});
}

static void on_done(struct review *review, const struct review_answer *result)
{
    verdicts++;
    last_verdict = result->verdict;
}

static struct review review = {.user = {SHARE_SECRET, "ca", "team", "builder"}, .done = on_done};

static int start(void **state)
{
    verdicts = 0;
    review_start(&review);
    return 0;
}

#define DENIED "{status: {allowed: false}}"
#define assert_verdict(verdict)                                                                    \
    (assert_int_equal(verdicts, 1), assert_int_equal(last_verdict, verdict))

static void the_question_is_upstreams(void **state)
{
    assert_string_equal(
        sent.body, "{\"user\":\"system:serviceaccount:team:builder\",\"groups\":[\"system:"
                   "serviceaccounts\"],\"resourceAttributes\":{\"verb\":\"use\",\"group\":"
                   "\"sharedresource.openshift.io\",\"resource\":\"sharedsecrets\",\"name\":\"ca\","
                   "\"namespace\":\"team\"}}");
}

static void a_denial_from_a_server_that_is_not_ready_is_unknown(void **state)
{
    answer("subjectaccessreviews", 201, DENIED);
    answer("/readyz", 500, "{}");
    assert_verdict(VERDICT_UNKNOWN);
}

static void a_denial_from_just_before_readiness_is_not_believed(void **state)
{
    answer("subjectaccessreviews", 201, DENIED);
    answer("/readyz", 200, "{}");
    answer("subjectaccessreviews", 201, "{status: {allowed: true}}");
    assert_verdict(VERDICT_ALLOWED);
}

static void a_denial_after_readiness_stands(void **state)
{
    answer("subjectaccessreviews", 201, DENIED);
    answer("/readyz", 200, "{}");
    answer("subjectaccessreviews", 201, DENIED);
    assert_verdict(VERDICT_DENIED);
}

static void an_answer_without_a_verdict_is_unknown(void **state)
{
    answer("subjectaccessreviews", 200, "{}");
    assert_verdict(VERDICT_UNKNOWN);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(the_question_is_upstreams, start),
        cmocka_unit_test_setup(a_denial_from_a_server_that_is_not_ready_is_unknown, start),
        cmocka_unit_test_setup(a_denial_from_just_before_readiness_is_not_believed, start),
        cmocka_unit_test_setup(a_denial_after_readiness_stands, start),
        cmocka_unit_test_setup(an_answer_without_a_verdict_is_unknown, start),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
