// orlop run, and the flags that override the configuration.
#include "base/str.h"
#include "cli/command.h"
#include "config/config.h"
#include "daemon/daemon.h"

static const struct {
    const char *flag, *key;
} overrides[] = {
    {"kubeconfig", "kubeconfig"},  {"node-name", "nodeName"}, {"state-dir", "stateDir"},
    {"kubelet-dir", "kubeletDir"}, {"socket", "socket"},      {"log-level", "logLevel"},
};

int command_configure(const struct invocation *invocation, struct arena *arena,
                      struct config *config, struct err *err)
{
    int r = config_load(arena, flag_value(invocation, "config"), config, err);
    for (size_t i = 0; r == 0 && i < ARRAY_LEN(overrides); i++) {
        const char *text = flag_value(invocation, overrides[i].flag);
        if (text)
            r = config_override(arena, config, overrides[i].key, overrides[i].flag, text, err);
    }
    return r;
}

static enum exit_status run(const struct invocation *invocation)
{
    auto_arena struct arena arena = {0};
    struct err err = {0};
    struct config config;
    if (command_configure(invocation, &arena, &config, &err) < 0)
        return command_fail(EXIT_USAGE, "%s", err.msg);
    enum daemon_end end = daemon_run(&config);
    return end == DAEMON_STOPPED ? EXIT_DONE : end == DAEMON_FAILED ? EXIT_FAILED : EXIT_USAGE;
}

const struct command run_command = {
    .name = "run",
    .summary = "run the daemon",
    .description =
        "Serves this node's volumes to the kubelet, provisions claims and takes snapshots.\n"
        "It starts without an API server or a kubeconfig and waits for them; `orlop\n"
        "status` says what it is waiting for. SIGTERM stops it and leaves pods' mounts in\n"
        "place.\n\n"
        "Flags override the configuration file and the config.d directory beside it. The\n"
        "kubeconfig, node name and kubelet directory of MicroShift, k3s, RKE2, k0s,\n"
        "MicroK8s and kubeadm are found without either.",
    .flags =
        (const struct flag[]){
            {"config", 0, "FILE", "configuration (default: " CONFIG_DEFAULT_FILE ")"},
            {"kubeconfig", 0, "FILE", "how to reach the API server; need not exist yet"},
            {"node-name", 0, "NAME", "this machine's Node (default: found)"},
            {"state-dir", 0, "DIR", "where volumes live (default: " CONFIG_DEFAULT_STATE_DIR ")"},
            {"kubelet-dir", 0, "DIR", "the kubelet's root (usually /var/lib/kubelet)"},
            {"socket", 0, "PATH", "control socket (default: " CONFIG_DEFAULT_SOCKET ")"},
            {"log-level", 0, "LEVEL", "error, warn, info (the default) or debug"},
            {0},
        },
    .run = run,
};
