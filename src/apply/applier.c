#include "apply/applier.h"

#include "apply/apply.h"
#include "apply/install/cluster_operator.h"
#include "apply/install/health.h"
#include "base/backoff.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/str.h"
#include "base/waiters.h"
#include "kube/cache/cache.h"

enum {
    ATTEMPT_MS = 10000,
    FIRST_RETRY_MS = 2000,
    LONGEST_RETRY_MS = 5 * 60 * 1000,
    REFRESH_MS = 4000,
    LAST_CALL_MS = 50,
};

// The applier watches these CRDs to notice a cluster that has lost the bundles. They are among the
// first objects applied, and deleting one deletes the bundles' class of that kind too.
static const char *const class_definitions[] = {
    "volumesnapshotclasses.snapshot.storage.k8s.io",
    "volumegroupsnapshotclasses.groupsnapshot.storage.k8s.io",
};

static const struct kube_kind definition_kind = {.api_version = "apiextensions.k8s.io/v1",
                                                 .kind = "CustomResourceDefinition",
                                                 .plural = "customresourcedefinitions",
                                                 .size = sizeof(struct kube_object)};

// The watch of one of those.
struct definition {
    struct applier *applier;
    const char *name;
    struct kube_cache *cache;
    bool seen;
};

// A reading of the workloads. It has its own copies, since an apply may end meanwhile.
struct refresh {
    struct kube_thread *thread;
    struct arena arena;
    const struct json *checklist, *health;
    bool outdated;
};

struct applier {
    struct applier_options options;
    uv_timer_t retry, answer;
    int open_handles;
    struct apply *apply;
    bool reconnected; // during the running apply
    bool retired;
    unsigned retries;
    const char *added_bundle;
    bool outdated; // there is more to apply than when the last apply began
    struct definition definitions[ARRAY_LEN(class_definitions)];

    // Of the last attempt.
    struct arena arena;
    const char *platform;
    const struct json *applied_facts; // NULL unless it succeeded
    const struct json *checklist, *awaited;
    char *logged_problems;

    struct arena health_arena;
    const struct json *health;
    bool is_health_outdated;
    struct refresh refresh;
    struct list waiters;
};

static void start_apply(struct applier *applier);

static void on_retry(uv_timer_t *timer)
{
    start_apply(timer->data);
}

static void keep_health(struct applier *applier, const struct json *health)
{
    applier->is_health_outdated = false;
    arena_free(&applier->health_arena);
    applier->health = json_copy(&applier->health_arena, health);
}

// A problem or a note that lasts is logged once, not at every retry.
static void log_result(struct applier *applier, const struct apply_plan *plan)
{
    auto_arena struct arena arena = {0};
    auto_buf struct buf problems = {0};
    size_t changes = 0;
    LIST_FOREACH (struct manifest, manifest, &plan->manifests) {
        bool created = manifest->outcome == OUTCOME_CREATED;
        if (created || manifest->outcome == OUTCOME_CHANGED) {
            log_debug("%s %s", created ? "created" : "changed", manifest_title(&arena, manifest));
            changes++;
        }
    }
    if (changes)
        log_info("applied the bundles for platform %s: %zu objects created or changed",
                 plan->platform, changes);
    LIST_FOREACH (struct bundle, bundle, &plan->bundles) {
        JSON_FOREACH (problem, bundle->problems) {
            if (!strstr(str_or(applier->logged_problems, ""), problem->text))
                log_warn("bundle %s: %s", bundle->name, problem->text);
            buf_printf(&problems, "%s\n", problem->text);
        }
        JSON_FOREACH (note, bundle->notes) {
            if (!strstr(str_or(applier->logged_problems, ""), note->text))
                log_info("bundle %s: %s", bundle->name, note->text);
            buf_printf(&problems, "%s\n", note->text);
        }
    }
    free(applier->logged_problems);
    applier->logged_problems = buf_take(&problems);
}

static void on_applied(void *context, const struct apply_result *result)
{
    struct applier *applier = context;
    applier->apply = NULL;
    // If the cluster did not answer, or the apply was skipped, the last results stay.
    bool learnt = result->facts && !result->skipped;
    if (learnt) {
        log_result(applier, result->plan);
        arena_free(&applier->arena);
        applier->platform = arena_strdup(&applier->arena, result->plan->platform);
        applier->applied_facts =
            result->succeeded ? json_copy(&applier->arena, result->facts) : NULL;
        applier->checklist = json_copy(&applier->arena, result->checklist);
        applier->awaited = json_copy(&applier->arena, result->awaited);
        keep_health(applier, result->health);
        applier->refresh.outdated = true;
    }
    bool platform_may_show = result->provisional && !applier->options.config->bundles.platform;
    if (applier->reconnected)
        uv_timer_start(&applier->retry, on_retry, 0, 0);
    else if (!(result->succeeded || result->skipped) || platform_may_show || applier->awaited)
        uv_timer_start(&applier->retry, on_retry,
                       backoff_next_ms(&applier->retries, FIRST_RETRY_MS, LONGEST_RETRY_MS), 0);
    if (learnt)
        applier->options.applied(applier->options.context);
}

static void start_apply(struct applier *applier)
{
    if (applier->retired || kube_client_state(applier->options.client) != KUBE_CONNECTED)
        return;
    applier->reconnected = applier->apply != NULL;
    if (applier->apply)
        return;
    uv_timer_stop(&applier->retry);
    if (applier->outdated)
        applier->applied_facts = NULL;
    applier->outdated = false;
    applier->apply = apply_start(&(struct apply_options){
        .request.config = applier->options.config,
        .request.added_bundle = applier->added_bundle,
        .clients[CLUSTER_GUEST] = applier->options.client,
        .node_name = applier->options.node_name,
        .timeout_ms = ATTEMPT_MS,
        .applied_facts = applier->applied_facts,
        .awaited = applier->awaited,
        .done = on_applied,
        .context = applier,
    });
}

static void on_connection(void *context)
{
    struct applier *applier = context;
    applier->retries = 0;
    if (!uv_is_closing((uv_handle_t *)&applier->retry))
        start_apply(applier);
}

void applier_apply_again(struct applier *applier)
{
    applier->outdated = true;
    start_apply(applier);
}

// Whoever deletes the CRD means to, so the applier does not put it back. It applies again once
// somebody has made the CRD anew.
static void on_definition_changed(void *context, const struct kube_object *old,
                                  const struct kube_object *current)
{
    struct definition *definition = context;
    if (current && definition->seen && !(old && str_eq(old->uid, current->uid)))
        applier_apply_again(definition->applier);
    definition->seen = true;
}

// After etcd is restored to before the first apply, the cluster's facts are the same, and only the
// missing CRD shows that the bundles have gone.
static void on_definition_listed(void *context)
{
    const struct definition *definition = context;
    if (definition->applier->applied_facts &&
        kube_cache_state(definition->cache) == KUBE_CACHE_CURRENT &&
        !kube_cache_get(definition->cache, NULL, definition->name))
        applier_apply_again(definition->applier);
}

static void watch_definition(struct applier *applier, struct definition *definition,
                             const char *name)
{
    auto_free char *selector = xprintf("metadata.name=%s", name);
    *definition = (struct definition){.applier = applier, .name = name};
    definition->cache = kube_cache_new(
        applier->options.client, &(struct kube_cache_options){.kind = &definition_kind,
                                                              .field_selector = selector,
                                                              .changed = on_definition_changed,
                                                              .state_changed = on_definition_listed,
                                                              .context = definition});
}

int applier_check(const struct config *config, struct err *err)
{
    return render_check(&(struct render_request){.config = config}, err);
}

struct applier *applier_start(const struct applier_options *options)
{
    struct applier *applier = xzalloc(sizeof *applier);
    applier->options = *options;
    uv_timer_init(kube_client_loop(options->client), &applier->retry);
    uv_timer_init(kube_client_loop(options->client), &applier->answer);
    applier->retry.data = applier->answer.data = applier;
    applier->open_handles = 2;
    for (size_t i = 0; i < ARRAY_LEN(class_definitions); i++)
        watch_definition(applier, &applier->definitions[i], class_definitions[i]);
    kube_client_observe(options->client, on_connection, applier);
    start_apply(applier);
    return applier;
}

void applier_add_bundle(struct applier *applier, const char *name)
{
    applier->added_bundle = name;
    applier_apply_again(applier);
}

void applier_note_manifests(struct applier *applier, const struct json *checked)
{
    if (applier->checklist) {
        struct arena *arena = &applier->arena;
        struct json *checklist = json_new(arena, JSON_ARRAY);
        JSON_FOREACH (bundle, applier->checklist)
            if (!str_eq(json_get_string(bundle, "name"), MANIFESTS_BUNDLE))
                json_append(checklist, json_copy(arena, bundle));
        if (checked)
            json_append(checklist, json_copy(arena, checked));
        applier->checklist = checklist;
        applier->is_health_outdated = applier->refresh.outdated = true;
    }
    applier->retries = 0;
    if (!applier->applied_facts)
        start_apply(applier);
}

void applier_retire(struct applier *applier)
{
    applier->retired = true;
}

static void on_answer_due(uv_timer_t *timer)
{
    struct applier *applier = timer->data;
    waiters_answer(&applier->waiters);
}

static void read_workloads(struct kube_thread *thread, void *context)
{
    struct applier *applier = context;
    struct refresh *refresh = &applier->refresh;
    struct cluster clusters[CLUSTER_ROLES];
    struct kube_client *const clients[CLUSTER_ROLES] = {applier->options.client};
    clusters_open(clusters, thread, clients, clock_steady_ms() + REFRESH_MS, LAST_CALL_MS);
    refresh->health = health_read(&refresh->arena, clusters, refresh->checklist);
    struct err err;
    if (cluster_operator_report(clusters, refresh->health, false, &err) < 0)
        log_debug("%s", err.msg);
    clusters_forget(clusters);
}

static void on_refreshed(void *context)
{
    struct applier *applier = context;
    if (!applier->refresh.outdated)
        keep_health(applier, applier->refresh.health);
    arena_free(&applier->refresh.arena);
    applier->refresh = (struct refresh){0};
    waiters_answer(&applier->waiters);
}

void applier_refresh(struct applier *applier, void (*done)(void *context), void *context)
{
    waiters_add(&applier->waiters, done, context);
    struct refresh *refresh = &applier->refresh;
    if (refresh->thread)
        return;
    if (!health_has_workloads(applier->checklist) && !applier->is_health_outdated) {
        uv_timer_start(&applier->answer, on_answer_due, 0, 0);
        return;
    }
    refresh->outdated = false;
    refresh->checklist = json_copy(&refresh->arena, applier->checklist);
    refresh->thread = kube_thread_start(applier->retry.loop, read_workloads, on_refreshed, applier);
}

void applier_report(const struct applier *applier, struct arena *arena, struct list *conditions)
{
    if (applier->applied_facts)
        condition_add(conditions, arena, CONDITION_OK, "Applier", "Applied",
                      "the bundles for platform %s are applied", applier->platform);
    else if (applier->checklist)
        condition_add_with_remedy(conditions, arena, CONDITION_PROBLEM, "Applier", "Retrying",
                                  "not everything is applied",
                                  "Orlop keeps trying, and `orlop apply` tries now");
    else
        condition_add(conditions, arena, CONDITION_PROBLEM, "Applier", "Waiting",
                      "the bundles are applied once the API server answers");
    JSON_FOREACH (bundle, applier->health)
        JSON_FOREACH (condition, json_member(bundle, "conditions")) {
            const char *type = json_get_string(condition, "type");
            enum condition_level level = health_condition_is_good(condition)  ? CONDITION_OK
                                         : str_ends_with(type, "Progressing") ? CONDITION_NOTICE
                                                                              : CONDITION_PROBLEM;
            condition_add(conditions, arena, level, arena_strdup(arena, type),
                          arena_strdup(arena, json_get_string(condition, "reason")), "%s",
                          json_get_string(condition, "message"));
        }
}

static void on_closed(uv_handle_t *handle)
{
    struct applier *applier = handle->data;
    if (--applier->open_handles > 0)
        return;
    arena_free(&applier->arena);
    arena_free(&applier->health_arena);
    arena_free(&applier->refresh.arena);
    free(applier->logged_problems);
    free(applier);
}

void applier_stop(struct applier *applier)
{
    for (size_t i = 0; i < ARRAY_LEN(class_definitions); i++)
        kube_cache_stop(applier->definitions[i].cache);
    if (applier->apply)
        apply_cancel(applier->apply);
    if (applier->refresh.thread)
        kube_thread_cancel(applier->refresh.thread);
    waiters_answer(&applier->waiters);
    uv_close((uv_handle_t *)&applier->retry, on_closed);
    uv_close((uv_handle_t *)&applier->answer, on_closed);
}
