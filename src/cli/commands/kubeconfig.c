// orlop kubeconfig
#include <libgen.h>
#include <stdio.h>

#include "base/file.h"
#include "base/log.h"
#include "base/str.h"
#include "cli/command.h"
#include "config/distros.h"
#include "kube/name.h"
#include "tasks/credentials.h"

enum { DEFAULT_TIMEOUT_MS = 30 * 1000 };

static int read_request(const struct invocation *invocation, struct arena *arena,
                        struct kubeconfig *admin, struct credentials_request *request,
                        struct err *err)
{
    *request =
        (struct credentials_request){.admin = admin,
                                     .name = str_or(flag_value(invocation, "name"), "worker"),
                                     .server = flag_value(invocation, "server"),
                                     .timeout_ms = DEFAULT_TIMEOUT_MS};
    if (!kube_is_name(credentials_secret_name(arena, request->name)))
        return err_set(err, -EINVAL, "--name takes lower-case letters, digits, dashes and dots");
    auto_kubeconfig struct kubeconfig worker = {0};
    if (request->server) {
        if (kubeconfig_set_server(&worker, request->server, err) < 0)
            return err_wrap(err, "--server takes a URL such as https://192.0.2.1:6443");
        request->host = arena_strdup(arena, worker.target.host);
    }
    if (flag_duration(invocation, "timeout", &request->timeout_ms, err) < 0)
        return err_code(err);
    const char *path = flag_value(invocation, "kubeconfig");
    if (path)
        return kubeconfig_load(path, admin, err);
    return kubeconfig_load_first(config_kubeconfig_candidates(arena), admin, err);
}

static int write_private(struct arena *arena, const char *path, const char *text, struct err *err)
{
    const char *directory = arena_printf(arena, "%s/.", dirname(arena_strdup(arena, path)));
    auto_close int dir_fd = dir_open(AT_FDCWD, directory, err);
    if (dir_fd < 0 ||
        file_replace(dir_fd, basename(arena_strdup(arena, path)), text, strlen(text), err) < 0)
        return err_wrap(err, "write %s", path);
    return 0;
}

static bool is_loopback(const char *server)
{
    return str_after(server, "https://localhost") || str_after(server, "https://127.") ||
           str_after(server, "https://[::1]");
}

static enum exit_status run_kubeconfig(const struct invocation *invocation)
{
    auto_arena struct arena arena = {0};
    auto_kubeconfig struct kubeconfig admin = {0};
    struct credentials_request request;
    struct err err;
    if (read_request(invocation, &arena, &admin, &request, &err) < 0)
        return command_fail(EXIT_USAGE, "%s", err.msg);

    log_setup(LOG_LEVEL_ERROR, false);
    struct issued_kubeconfig issued;
    if (credentials_issue(&arena, &request, &issued, &err) < 0)
        return command_fail(EXIT_FAILED, "%s", err.msg);
    const char *output = flag_value(invocation, "output");
    if (!output)
        fputs(issued.text, stdout);
    else if (write_private(&arena, output, issued.text, &err) < 0)
        return command_fail(EXIT_FAILED, "%s", err.msg);
    if (issued.unreached)
        command_fail(EXIT_DONE,
                     "this machine cannot reach %s: %s; the kubeconfig was tried at %s instead, so "
                     "check that the worker can reach that address",
                     request.server, issued.unreached, admin.server);
    if (!request.server && is_loopback(admin.server))
        command_fail(EXIT_DONE, "only this machine can reach %s; for another, give --server",
                     admin.server);
    return EXIT_DONE;
}

const struct command kubeconfig_command = {
    .name = "kubeconfig",
    .summary = "write credentials for a worker, with no more rights than Orlop needs",
    .description =
        "Run this as a cluster administrator, copy the result to the worker, and set kubeconfig\n"
        "and `apply: false` in its configuration. The result is tried before it is written.\n"
        "The token does not expire. To revoke it, delete the Secret kube-system/orlop-token-NAME.",
    .flags =
        (const struct flag[]){
            {"name", 0, "NAME", "of the worker, so that it has its own token (default: worker)"},
            {"server", 0, "URL", "the API server as the worker reaches it"},
            {"output", 'o', "FILE", "write here, for the owner alone, not to standard output"},
            {"kubeconfig", 0, "FILE", "an administrator's"},
            {"timeout", 0, "DURATION", "for the token to be issued (default: 30s)"},
            {0},
        },
    .run = run_kubeconfig,
};
