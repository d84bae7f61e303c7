// orlop share list, and orlop share check.
#include <stdio.h>
#include <strings.h>

#include "base/str.h"
#include "cli/remote.h"
#include "cli/table.h"
#include "control/client.h"

static void show_mounts(const struct json *result, struct arena *arena)
{
    const struct json *mounts = json_member(result, "mounts");
    if (!json_get_bool(result, "enabled") && !json_first(mounts)) {
        puts(
            "Shared resources are off; `sharedResource: true` in the configuration turns them on.");
        return;
    }
    struct table table = {.arena = arena};
    table_add(&table, "POD", "ACCOUNT", "SHARE", "STATE", "FILES", "MESSAGE");
    JSON_FOREACH (mount, mounts)
        table_add(&table,
                  arena_printf(arena, "%s/%s", json_get_string(mount, "namespace"),
                               json_get_string(mount, "pod")),
                  json_get_string(mount, "serviceAccount"),
                  arena_printf(arena, "%s/%s", json_get_string(mount, "kind"),
                               json_get_string(mount, "share")),
                  json_get_string(mount, "state"), json_get_bool(mount, "filled") ? "yes" : "no",
                  json_get_string(mount, "message"));
    table_print(&table);
}

static enum exit_status list(const struct invocation *invocation)
{
    return remote_run(invocation, "share.list", NULL, show_mounts);
}

static void show_steps(const struct json *answer, struct arena *arena)
{
    struct table table = {.arena = arena};
    table_add(&table, "STEP", "RESULT", "MESSAGE");
    JSON_FOREACH (step, json_member(answer, "steps"))
        table_add(&table, json_get_string(step, "step"),
                  json_get_bool(step, "passed") ? "ok" : "FAILED",
                  json_get_string(step, "message"));
    table_print(&table);
    printf("\nThe service account %s mount the share.\n",
           json_get_bool(answer, "allowed") ? "can" : "cannot");
}

// Takes a kind as kubectl does: in any case, singular or plural.
static const char *kind_of(const char *typed)
{
    static const char *const kinds[] = {"SharedSecret", "SharedConfigMap"};
    for (size_t i = 0; i < ARRAY_LEN(kinds); i++) {
        size_t length = strlen(kinds[i]);
        if (strncasecmp(typed, kinds[i], length) == 0 &&
            (!typed[length] || str_eq(typed + length, "s")))
            return kinds[i];
    }
    return NULL;
}

static enum exit_status check(const struct invocation *invocation)
{
    auto_arena struct arena arena = {0};
    char *share = arena_strdup(&arena, command_operands(invocation)[0]);
    const char *kind = kind_of(strsep(&share, "/"));
    const char *namespace = flag_value(invocation, "namespace");
    if (!kind || str_empty(share))
        return command_fail(EXIT_USAGE,
                            "name the share as sharedsecret/NAME or sharedconfigmap/NAME");
    if (!namespace)
        return command_fail(EXIT_USAGE, "give the pod's namespace with --namespace");

    const struct control_request request = {
        .method = "share.check",
        .params = json_build(&arena, "{kind: %s, share: %s, namespace: %s, serviceAccount: %s}",
                             kind, share, namespace,
                             str_or(flag_value(invocation, "service-account"), "default")),
        .silence_ms = REMOTE_SILENCE_MS};
    struct err err = {0};
    const char *socket;
    struct json *answer;
    if (remote_socket(invocation, &arena, &socket, &err) < 0)
        return command_fail(EXIT_USAGE, "%s", err.msg);
    if (control_send(socket, &request, &arena, &answer, &err) < 0)
        return command_fail(err.code == -EINVAL ? EXIT_USAGE : EXIT_FAILED, "%s", err.msg);
    remote_print(invocation, answer, show_steps);
    return json_get_bool(answer, "allowed") ? EXIT_DONE : EXIT_FAILED;
}

const struct command share_list_command = {
    .name = "share list",
    .summary = "list the shared Secrets and ConfigMaps that this node's pods mount",
    .description =
        "Lists each mount of a share on this node, with its pod and its state. FILES says\n"
        "whether the pod sees any. No key or value is ever shown.",
    .flags = (const struct flag[]){REMOTE_FLAGS, {0}},
    .run = list,
};

const struct command share_check_command = {
    .name = "share check",
    .summary = "explain whether a service account can mount a share",
    .description = "Goes through the checks of a mount, and says what to change where one fails.\n"
                   "KIND is sharedsecret or sharedconfigmap. The exit status is 0 if all pass.",
    .flags = (const struct flag[]){{"namespace", 'n', "NAME", "the pod's namespace (required)"},
                                   {"service-account", 0, "NAME",
                                    "the pod's account (default: default)"},
                                   REMOTE_FLAGS,
                                   {0}},
    .run = check,
    .operands = "KIND/NAME",
    .fewest_operands = 1,
    .most_operands = 1,
};
