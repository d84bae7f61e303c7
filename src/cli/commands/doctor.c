// orlop doctor
#include "tasks/doctor.h"

#include <stdio.h>

#include "base/log.h"
#include "base/str.h"
#include "cli/remote.h"
#include "cli/table.h"
#include "config/distros.h"
#include "control/client.h"

static void show(const struct json *result, struct arena *arena)
{
    struct table table = {.arena = arena};
    table_add(&table, "CHECK", "LEVEL", "FINDING");
    JSON_FOREACH (finding, json_member(result, "findings")) {
        const char *remedy = json_get_string(finding, "remedy");
        table_add(&table, json_get_string(finding, "check"), json_get_string(finding, "level"),
                  json_get_string(finding, "message"));
        table_tint(&table, 1, json_get_string(finding, "level"));
        if (remedy)
            table_add(&table, " ", " ", arena_printf(arena, "remedy: %s", remedy));
    }
    table_print(&table);
}

// A flag wins; then what a running daemon really uses; then the configuration.
static const char *in_use(const struct invocation *invocation, const char *flag,
                          const struct json *status, const char *path, const char *configured)
{
    return flag_value(invocation, flag) ? configured
                                        : str_or(json_get_string(status, path), configured);
}

static void resolve_config(const struct invocation *invocation, const struct json *status,
                           struct arena *arena, struct config *config)
{
    struct distro_facts found = config_detect_distro(arena, "");
    config->node_name = in_use(invocation, "node-name", status, "nodeName",
                               str_or(config->node_name, found.node_name));
    config->kubelet_dir = in_use(invocation, "kubelet-dir", status, "kubeletDir",
                                 str_or(config->kubelet_dir, found.kubelet_dir));
    config->state_dir = in_use(invocation, "state-dir", status, "store.path", config->state_dir);
    config->kubeconfig =
        in_use(invocation, "kubeconfig", status, "api.kubeconfig", config->kubeconfig);
    if (!status)
        return;
    config->hostpath = json_member(status, "store");
    config->reserve.bytes = json_get_int(status, "space.reserveBytes", 0);
    config->apply = false; // the daemon's conditions tell how applying went
}

static int configure(const struct invocation *invocation, struct doctor *doctor,
                     struct config *config, struct err *err)
{
    static const char *const key_of_flag[][2] = {{"kubeconfig", "kubeconfig"},
                                                 {"node-name", "nodeName"},
                                                 {"state-dir", "stateDir"},
                                                 {"kubelet-dir", "kubeletDir"},
                                                 {"socket", "socket"}};
    int r = config_load_leniently(doctor->arena, flag_value(invocation, "config"), config, err);
    if (err->code)
        doctor->config_mistake = arena_strdup(doctor->arena, err->msg);
    for (size_t i = 0; r == 0 && i < ARRAY_LEN(key_of_flag); i++) {
        const char *flag = key_of_flag[i][0], *text = flag_value(invocation, flag);
        if (text)
            r = config_override(doctor->arena, config, key_of_flag[i][1], flag, text, err);
    }
    return r;
}

static enum exit_status run(const struct invocation *invocation)
{
    enum { DAEMON_TIMEOUT_MS = 10000, STUCK_AFTER_MS = 2 * 60 * 1000 };
    auto_arena struct arena arena = {0};
    struct config config;
    struct err err = {0};
    struct doctor doctor = {.config = &config,
                            .arena = &arena,
                            .findings = json_new(&arena, JSON_ARRAY),
                            .stuck_after_ms = STUCK_AFTER_MS};
    if (configure(invocation, &doctor, &config, &err) < 0 ||
        flag_duration(invocation, "stuck-after", &doctor.stuck_after_ms, &err) < 0)
        return command_fail(EXIT_USAGE, "%s", err.msg);
    log_setup(LOG_LEVEL_ERROR, false);

    struct json *status;
    const struct control_request request = {.method = "status", .silence_ms = DAEMON_TIMEOUT_MS};
    if (control_send(config.socket, &request, &arena, &status, &err) < 0)
        status = NULL;
    struct config as_configured = config;
    resolve_config(invocation, status, &arena, &config);
    as_configured.state_dir = config.state_dir;
    doctor.marker_dirs = config_marker_dirs(&arena, &as_configured, config.kubelet_dir);
    const char *const named[] = {config.kubeconfig, NULL};
    auto_kube_sync struct kube_sync api = {
        .kubeconfig_paths = *named ? named : config_kubeconfig_candidates(&arena), .arena = &arena};
    doctor_check_daemon(&doctor, status, err.msg);
    doctor_check_host(&doctor);
    doctor_check_cluster(&doctor, &api);

    bool healthy = true;
    JSON_FOREACH (finding, doctor.findings)
        healthy &= !str_eq(json_get_string(finding, "level"), "problem");
    remote_print(invocation,
                 json_build(&arena, "{healthy: %d, findings: %p}", healthy, doctor.findings), show);
    return healthy ? EXIT_DONE : EXIT_FAILED;
}

const struct command doctor_command = {
    .name = "doctor",
    .summary = "check this machine and the cluster, and say how to fix what is wrong",
    .description =
        "Checks the kernel, the store's filesystem, quotas and space, the clock, TLS, the\n"
        "credentials, the kubelet's registration, other controllers, the default class and\n"
        "stuck objects. It changes nothing, and works with or without the daemon. The exit\n"
        "status is 1 if it finds a problem.",
    .flags = (const struct flag[]){{"stuck-after", 0, "DURATION",
                                    "how long an object may wait (default: 2m)"},
                                   {"kubeconfig", 0, "FILE", "as for `orlop run`"},
                                   {"node-name", 0, "NAME", "likewise"},
                                   {"state-dir", 0, "DIR", "likewise"},
                                   {"kubelet-dir", 0, "DIR", "likewise"},
                                   REMOTE_FLAGS,
                                   {0}},
    .run = run,
};
