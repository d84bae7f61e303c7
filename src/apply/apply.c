#include "apply/apply.h"

#include "apply/install/cluster_operator.h"
#include "apply/install/default_class.h"
#include "apply/install/facts.h"
#include "apply/install/health.h"
#include "apply/install/hosted_control_plane.h"
#include "apply/install/prune.h"
#include "base/clock.h"

enum {
    FIRST_PAUSE_MS = 50,
    LONGEST_PAUSE_MS = 2000,
    SHORTEST_CALL_MS = 15000, // so that even a short timeout allows one whole attempt
};

struct apply {
    struct apply_options options;
    struct arena arena;
    struct kube_thread *thread;
    struct cluster clusters[CLUSTER_ROLES];
    struct kube_wait wait;
    struct apply_plan plan;
    struct installer installer;
    struct apply_result result;
};

// Waits before another attempt. False if there is no time for one.
static bool pause_briefly(struct apply *apply)
{
    if (!kube_wait_pause(&apply->wait))
        return false;
    clusters_forget(apply->clusters);
    return true;
}

static int await_facts(struct apply *apply, struct err *err)
{
    do {
        auto_arena struct arena scratch = {0};
        struct json *facts;
        if (facts_read(&apply->clusters[CLUSTER_GUEST], apply->options.node_name, &scratch, &facts,
                       &apply->result.provisional, err) == 0) {
            apply->result.facts = json_copy(&apply->plan.arena, facts);
            return 0;
        }
    } while (pause_briefly(apply));
    return err_code(err);
}

// Objects that were rendered without the cluster's facts might be wrong. So none is applied, and
// each bundle's only problem is that the cluster did not answer.
static void blame_cluster(struct apply *apply, const struct err *err)
{
    const struct cluster *guest = &apply->clusters[CLUSTER_GUEST];
    LIST_FOREACH (struct bundle, bundle, &apply->plan.bundles) {
        *bundle->problems = (struct json){.type = JSON_ARRAY};
        bundle->reason = NULL;
        apply_plan_problem(&apply->plan, bundle, guest->reason, "%s", err->msg);
    }
}

static void install(struct apply *apply)
{
    const struct apply_options *options = &apply->options;
    const struct installer *installer = &apply->installer;
    apply->wait.pauses = 0;
    bool follows_host = false;
    do
        follows_host = follows_host || hosted_control_plane_follow(
                                           &apply->plan, &apply->clusters[CLUSTER_MANAGEMENT],
                                           options->request.management_namespace);
    while (!install_pass(installer) && pause_briefly(apply));
    install_give_up(installer);
    if (options->prune && !apply->plan.withholds_prune && !apply_plan_has_problems(&apply->plan))
        prune(installer, options->request.management_namespace);
    else if (!apply_plan_has_problems(&apply->plan))
        prune_note_old_claims(installer);
}

static void judge_health(struct apply *apply)
{
    struct apply_plan *plan = &apply->plan;
    struct apply_result *result = &apply->result;
    result->checklist = health_checklist(&plan->arena, plan);
    bool waits = apply->options.wait && result->succeeded;
    do
        result->health = health_read(&plan->arena, apply->clusters, result->checklist);
    while (waits && !health_is_good(result->health) && pause_briefly(apply));
    if (waits) {
        default_class_release(&apply->installer);
        result->succeeded = health_is_good(result->health) && !apply_plan_has_problems(plan);
    }

    struct err err;
    struct cluster *guest = &apply->clusters[CLUSTER_GUEST];
    if (cluster_operator_report(guest, result->health, render_is_partial(&apply->options.request),
                                &err) < 0)
        apply_plan_note(plan, LIST_FIRST(&plan->bundles, struct bundle), "%s", err.msg);
    cluster_operator_report_hosted(guest, plan, result->health);
}

static void run(struct kube_thread *thread, void *context)
{
    struct apply *apply = context;
    const struct apply_options *options = &apply->options;
    apply->wait = (struct kube_wait){.deadline_ms = clock_steady_ms() + options->timeout_ms,
                                     .pause_ms = FIRST_PAUSE_MS,
                                     .longest_pause_ms = LONGEST_PAUSE_MS,
                                     .thread = thread};
    clusters_open(apply->clusters, thread, options->clients, apply->wait.deadline_ms,
                  SHORTEST_CALL_MS);
    apply->installer =
        (struct installer){&apply->plan, apply->clusters, options->dry_run, options->node_name};
    struct cluster *guest = &apply->clusters[CLUSTER_GUEST];
    struct err err;
    int r = await_facts(apply, &err);
    apply->result.skipped = r == 0 && json_equal(apply->result.facts, options->applied_facts) &&
                            !default_class_is_due(guest, options->awaited);
    if (apply->result.skipped)
        return;
    render(&options->request, apply->result.facts, &apply->plan);
    if (r == 0)
        while ((r = default_class_hold(&apply->plan, guest, &err)) < 0 && pause_briefly(apply))
            continue;
    if (r < 0)
        blame_cluster(apply, &err);
    else
        install(apply);
    apply->result.plan = &apply->plan;
    apply->result.succeeded = !apply_plan_has_problems(&apply->plan);
    if (!options->dry_run)
        judge_health(apply);
    apply->result.awaited = default_class_report(&apply->plan);
}

static void release(struct apply *apply)
{
    clusters_forget(apply->clusters);
    arena_free(&apply->plan.arena);
    arena_free(&apply->arena);
    free(apply);
}

static void on_done(void *context)
{
    struct apply *apply = context;
    apply->options.done(apply->options.context, &apply->result);
    release(apply);
}

struct apply *apply_start(const struct apply_options *options)
{
    struct apply *apply = xzalloc(sizeof *apply);
    apply->options = *options;
    // The daemon's may change while the thread reads it.
    apply->options.node_name = arena_strdup(&apply->arena, options->node_name);
    apply->thread =
        kube_thread_start(kube_client_loop(options->clients[CLUSTER_GUEST]), run, on_done, apply);
    return apply;
}

void apply_cancel(struct apply *apply)
{
    kube_thread_cancel(apply->thread);
    release(apply);
}
