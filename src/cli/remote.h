// What the commands that talk to the daemon have in common.
#pragma once

#include "cli/command.h"
#include "codec/json.h"
#include "config/config.h"
#include "kube/client/sync.h"

enum { REMOTE_SILENCE_MS = 30000 };

// clang-format off
#define REMOTE_FLAGS \
    {"json", 0, NULL, "print JSON"}, \
    {"socket", 0, "PATH", "the daemon's socket (default: as configured)"}, \
    {"config", 0, "FILE", "where to look that up (default: " CONFIG_DEFAULT_FILE ")"}
#define REMOTE_API_FLAG \
    {"kubeconfig", 0, "FILE", "an administrator's (default: the daemon's)"}
// clang-format on

// Finds the daemon's socket from --socket, or else from the configuration, where a mistake only
// gives a warning. Report a failure with EXIT_USAGE.
int remote_socket(const struct invocation *invocation, struct arena *arena, const char **ret_path,
                  struct err *err);

// Prepares `ret` from --kubeconfig, or else as the daemon would. Report a failure with EXIT_USAGE.
int remote_api(const struct invocation *invocation, struct arena *arena, struct kube_sync *ret,
               struct err *err);

// Calls one of the daemon's quick methods. The result lives in the arena.
int remote_call(const char *socket, const char *method, const struct json *params,
                struct arena *arena, struct json **ret, struct err *err);

// Says which pools a result of the daemon leaves out; NULL if none.
const char *remote_absence(const struct json *result, struct arena *arena);

typedef void remote_show_fn(const struct json *result, struct arena *arena);

// Prints a result through `show`, or as JSON if --json was given.
void remote_print(const struct invocation *invocation, const struct json *result,
                  remote_show_fn *show);
// A whole command: calls the method, and prints its result or reports its failure.
enum exit_status remote_run(const struct invocation *invocation, const char *method,
                            const struct json *params, remote_show_fn *show);
