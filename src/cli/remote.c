#include "cli/remote.h"

#include <stdio.h>

#include "base/log.h"
#include "base/str.h"
#include "config/distros.h"
#include "control/client.h"

// A mistake in the configuration is only a warning here, since the daemon may still be running with
// the settings that it read earlier.
static int load_config(const struct invocation *invocation, struct arena *arena,
                       struct config *config, struct err *mistake)
{
    static bool warned;
    int r = config_load_leniently(arena, flag_value(invocation, "config"), config, mistake);
    config->socket = str_or(flag_value(invocation, "socket"), config->socket);
    if (r == 0 && mistake->code && !warned) {
        warned = true;
        command_fail(EXIT_DONE, "warning: %s; %s", mistake->msg,
                     mistake->code == -EACCES ? "run this as root" : CONFIG_MISTAKE_REMEDY);
    }
    return r;
}

int remote_socket(const struct invocation *invocation, struct arena *arena, const char **ret_path,
                  struct err *err)
{
    *ret_path = flag_value(invocation, "socket");
    if (*ret_path && !flag_value(invocation, "config"))
        return 0;
    struct config config;
    int r = load_config(invocation, arena, &config, err);
    *ret_path = config.socket;
    return flag_value(invocation, "socket") ? 0 : r;
}

int remote_call(const char *socket, const char *method, const struct json *params,
                struct arena *arena, struct json **ret, struct err *err)
{
    const struct control_request request = {
        .method = method, .params = params, .silence_ms = REMOTE_SILENCE_MS};
    return control_send(socket, &request, arena, ret, err);
}

int remote_api(const struct invocation *invocation, struct arena *arena, struct kube_sync *ret,
               struct err *err)
{
    struct config config = {.kubeconfig = flag_value(invocation, "kubeconfig")};
    if (!config.kubeconfig) {
        struct err ignored;
        struct json *status;
        int r = load_config(invocation, arena, &config, err);
        // Ask the daemon, whose kubeconfig may have come from a flag. If it does not answer, a
        // mistake in the configuration is fatal: the fallback could be another cluster's
        // kubeconfig.
        if (r == 0 && remote_call(config.socket, "status", NULL, arena, &status, &ignored) == 0)
            config.kubeconfig =
                str_or(json_get_string(status, "api.kubeconfig"), config.kubeconfig);
        else if (err->code)
            return err_code(err);
    }
    const char **named = arena_alloc(arena, 2 * sizeof *named);
    named[0] = config.kubeconfig;
    *ret = (struct kube_sync){
        .kubeconfig_paths = *named ? named : config_kubeconfig_candidates(arena), .arena = arena};
    log_setup(LOG_LEVEL_ERROR, false);
    return 0;
}

void remote_print(const struct invocation *invocation, const struct json *result,
                  remote_show_fn *show)
{
    if (flag_value(invocation, "json")) {
        auto_buf struct buf text = {0};
        json_write_pretty(&text, result);
        fputs(buf_text(&text), stdout);
    } else {
        auto_arena struct arena arena = {0};
        show(result, &arena);
    }
}

enum exit_status remote_run(const struct invocation *invocation, const char *method,
                            const struct json *params, remote_show_fn *show)
{
    auto_arena struct arena arena = {0};
    struct err err = {0};
    const char *socket;
    if (remote_socket(invocation, &arena, &socket, &err) < 0)
        return command_fail(EXIT_USAGE, "%s", err.msg);
    struct json *result;
    if (remote_call(socket, method, params, &arena, &result, &err) < 0)
        return command_fail(EXIT_FAILED, "%s", err.msg);
    remote_print(invocation, result, show);
    return EXIT_DONE;
}

const char *remote_absence(const struct json *result, struct arena *arena)
{
    const char *names = NULL;
    JSON_FOREACH (name, json_member(result, "absentPools"))
        names = names ? str_join(arena, names, " and pool ", name->text, NULL) : name->text;
    return names ? arena_printf(arena,
                                "what lies in the absent pool %s is left out; see `orlop status`",
                                names)
                 : NULL;
}
