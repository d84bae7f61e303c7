// orlop apply
#include "apply/apply.h"

#include <stdio.h>
#include <unistd.h>

#include "base/log.h"
#include "base/str.h"
#include "cli/remote.h"
#include "cli/selection.h"
#include "cli/table.h"
#include "config/distros.h"

enum { DEFAULT_TIMEOUT_MS = 2 * 60 * 1000 };

static const char *const outcome_names[] = {
    [OUTCOME_PENDING] = "pending",     [OUTCOME_CREATED] = "created", [OUTCOME_CHANGED] = "changed",
    [OUTCOME_UNCHANGED] = "unchanged", [OUTCOME_FOREIGN] = "foreign", [OUTCOME_PRUNED] = "pruned",
    [OUTCOME_FAILED] = "failed",       [OUTCOME_BLOCKED] = "blocked",
};

struct run {
    struct apply_options options;
    bool as_json, succeeded;
};

static void print_line(const char *indent, const char *text)
{
    auto_buf struct buf line = {0};
    str_add_printable(&line, text);
    printf("%s%s\n", indent, buf_text(&line));
}

static void print_objects(const struct run *run, const struct apply_plan *plan, struct arena *arena)
{
    size_t counts[ARRAY_LEN(outcome_names)] = {0};
    LIST_FOREACH (struct manifest, manifest, &plan->manifests) {
        enum outcome outcome = manifest->outcome;
        counts[outcome]++;
        if (outcome == OUTCOME_UNCHANGED || outcome == OUTCOME_PENDING ||
            outcome == OUTCOME_BLOCKED)
            continue;
        print_line(
            "", arena_printf(
                    arena, "%-8s %s%s%s", outcome_names[outcome], manifest_title(arena, manifest),
                    manifest->cluster == CLUSTER_MANAGEMENT ? " in the management cluster" : "",
                    outcome == OUTCOME_FOREIGN ? " (not installed by this bundle, so left alone)"
                                               : ""));
        JSON_FOREACH (line, manifest->diff)
            print_line("    ", line->text);
    }
    printf("%s %s:", run->options.dry_run ? "Dry run for platform" : "Platform",
           str_or(plan->platform, "unknown"));
    const char *separator = " ";
    for (size_t i = 0; i < ARRAY_LEN(counts); i++)
        if (counts[i]) {
            printf("%s%zu %s", separator, counts[i], outcome_names[i]);
            separator = ", ";
        }
    puts(plan->manifests.first ? "" : " no objects");
}

static void print_health(const struct json *health, struct arena *arena)
{
    if (!json_first(health))
        return;
    struct table table = {.arena = arena};
    table_add(&table, "CONDITION", "STATUS", "REASON", "MESSAGE");
    JSON_FOREACH (bundle, health)
        JSON_FOREACH (condition, json_member(bundle, "conditions"))
            table_add(&table, json_get_string(condition, "type"),
                      json_get_string(condition, "status"), json_get_string(condition, "reason"),
                      json_get_string(condition, "message"));
    putchar('\n');
    table_print(&table);
}

static void print_json(const struct run *run, const struct apply_result *result,
                       struct arena *arena)
{
    struct json *report =
        json_build(arena, "{succeeded: %d, dryRun: %d, platform: %s, bundles: [], objects: []}",
                   result->succeeded, run->options.dry_run, result->plan->platform);
    LIST_FOREACH (struct bundle, bundle, &result->plan->bundles) {
        struct json *conditions = json_new(arena, JSON_ARRAY);
        JSON_FOREACH (health, result->health)
            if (str_eq(json_get_string(health, "name"), bundle->name))
                conditions = json_member(health, "conditions");
        json_append(json_member(report, "bundles"),
                    json_build(arena, "{name: %s, conditions: %p, problems: %p, notes: %p}",
                               bundle->name, (void *)conditions, (void *)bundle->problems,
                               (void *)bundle->notes));
    }
    LIST_FOREACH (struct manifest, manifest, &result->plan->manifests)
        json_append(json_member(report, "objects"),
                    json_build(arena,
                               "{bundle: %s, cluster: %s, apiVersion: %s, kind: %s, namespace: %s, "
                               "name: %s, outcome: %s, diff: %p}",
                               manifest->bundle->name, cluster_role_name(manifest->cluster),
                               manifest->api_version, manifest->kind, manifest->namespace,
                               manifest->name, outcome_names[manifest->outcome],
                               (void *)manifest->diff));
    auto_buf struct buf text = {0};
    json_write_pretty(&text, report);
    fputs(text.data, stdout);
}

static void stop_clients(const struct run *run)
{
    for (int role = 0; role < CLUSTER_ROLES; role++)
        if (run->options.clients[role])
            kube_client_stop(run->options.clients[role]);
}

// The daemon's status would otherwise look for the objects of its own last apply, which may have
// been renamed and pruned since. There need not be a daemon.
static void tell_daemon(const struct run *run, const struct apply_result *result,
                        struct arena *arena)
{
    const struct render_request *request = &run->options.request;
    if (apply_plan_has_problems(result->plan) || run->options.dry_run ||
        request->management_namespace || render_is_partial(request))
        return;
    struct json *params = json_new(arena, JSON_OBJECT), *reply;
    JSON_FOREACH (bundle, result->checklist)
        if (str_eq(json_get_string(bundle, "name"), MANIFESTS_BUNDLE))
            json_set(params, "manifests", json_copy(arena, bundle));
    remote_call(request->config->socket, "apply.report", params, arena, &reply, &(struct err){0});
}

static void on_done(void *context, const struct apply_result *result)
{
    struct run *run = context;
    auto_arena struct arena arena = {0};
    if (run->as_json) {
        print_json(run, result, &arena);
    } else {
        print_objects(run, result->plan, &arena);
        print_health(result->health, &arena);
    }
    fflush(stdout);
    selection_print_problems(result->plan);
    if (!result->succeeded && !apply_plan_has_problems(result->plan))
        command_fail(EXIT_FAILED, "not every bundle became healthy within the timeout");
    tell_daemon(run, result, &arena);
    run->succeeded = result->succeeded;
    stop_clients(run);
}

// A NULL path takes the first of the usual places. Unlike the daemon, this waits for no file.
static int connect_to(uv_loop_t *loop, const char *path, struct kube_client **ret, struct err *err)
{
    auto_arena struct arena arena = {0};
    const char *const named[] = {path, NULL};
    const char *const *paths = path ? named : config_kubeconfig_candidates(&arena);
    for (const char *const *candidate = paths; *candidate; candidate++)
        if (access(*candidate, F_OK) == 0)
            return kube_client_new(loop, paths, ret, err);
    return path ? err_sys(err, "kubeconfig %s", path)
                : err_set(err, -ENOENT, "found no kubeconfig; give --kubeconfig or set KUBECONFIG");
}

static int read_options(const struct invocation *invocation, struct arena *arena,
                        struct config *config, struct apply_options *options, struct err *err)
{
    options->timeout_ms = DEFAULT_TIMEOUT_MS;
    options->dry_run = flag_value(invocation, "dry-run") != NULL;
    options->prune = flag_value(invocation, "prune") != NULL;
    options->wait = flag_value(invocation, "wait") != NULL;
    if (selection_read(invocation, arena, config, &options->request, err) < 0 ||
        flag_duration(invocation, "timeout", &options->timeout_ms, err) < 0)
        return err_code(err);
    options->node_name = config->node_name;
    if (!flag_value(invocation, "management-kubeconfig") != !options->request.management_namespace)
        return err_set(err, -EINVAL,
                       "--management-kubeconfig and --management-namespace go together");
    if (options->wait && options->dry_run)
        return err_set(err, -EINVAL, "--dry-run starts nothing to --wait for; leave one out");
    if (options->prune && strv_contains(options->request.files, "-"))
        return err_set(err, -EINVAL,
                       "--prune goes by the path given to -f, and standard input has none");
    return 0;
}

static enum exit_status run_apply(const struct invocation *invocation)
{
    auto_arena struct arena arena = {0};
    struct config config;
    struct run run = {.options = {.done = on_done, .context = &run},
                      .as_json = flag_value(invocation, "json") != NULL};
    struct err err;
    if (read_options(invocation, &arena, &config, &run.options, &err) < 0)
        return command_fail(EXIT_USAGE, "%s", err.msg);

    log_setup(LOG_LEVEL_WARN, false);
    uv_loop_t *loop = uv_default_loop();
    const char *management = flag_value(invocation, "management-kubeconfig");
    int r = connect_to(loop, str_or(flag_value(invocation, "kubeconfig"), config.kubeconfig),
                       &run.options.clients[CLUSTER_GUEST], &err);
    if (r == 0 && management)
        r = connect_to(loop, management, &run.options.clients[CLUSTER_MANAGEMENT], &err);
    if (r == 0)
        apply_start(&run.options);
    else
        stop_clients(&run);
    uv_run(loop, UV_RUN_DEFAULT);
    uv_loop_close(loop);
    if (r < 0)
        return command_fail(EXIT_USAGE, "%s", err.msg);
    return run.succeeded ? EXIT_DONE : EXIT_FAILED;
}

const struct command apply_command = {
    .name = "apply",
    .summary = "install the bundles and your own manifests into a cluster",
    .description =
        "Applies the bundles that suit the cluster's platform, and manifests.d, in order of\n"
        "dependency, and retries until the timeout. With -f or --bundle it applies only what\n"
        "they name. A second run changes nothing. It needs no daemon.\n"
        "\n"
        "A bad document is reported and the rest is applied; then nothing is pruned, and the\n"
        "exit status is 1.",
    .flags =
        (const struct flag[]){
            SELECTION_FLAGS,
            {"kubeconfig", 0, "FILE", "of the cluster, or of a hosted control plane's guest"},
            {"management-kubeconfig", 0, "FILE", "of the cluster that hosts the control plane"},
            {"dry-run", 0, NULL, "show what would change, with Secrets' values hidden"},
            {"prune", 0, NULL, "remove what Orlop applied and no longer ships, but never data"},
            {"wait", 0, NULL, "succeed only once every bundle's workloads are available"},
            {"timeout", 0, "DURATION", "for retrying and waiting (default: 2m)"},
            {"json", 0, NULL, "print JSON"},
            {0},
        },
    .run = run_apply,
};
