// What the backup commands share: from the flags, the configuration and the daemon to a session.
#pragma once

#include "backup/session.h"
#include "cli/remote.h"

// clang-format off
#define REPOSITORY_FLAGS \
    {"repository", 'r', "ADDRESS", "a directory, rest:https://... or s3:https://HOST/BUCKET/PREFIX"}, \
    {"password-file", 0, "FILE", "has the repository's password"}, \
    {"credentials-file", 0, "FILE", "has the server's credentials, as KEY=VALUE"}, \
    {"ca-file", 0, "FILE", "the server's CA (default: the system's)"}, \
    {"proxy", 0, "URL", "http://HOST:PORT (default: $HTTPS_PROXY)"}, \
    {"bandwidth", 0, "SIZE", "bytes a second, such as 500Ki; 0 for no limit"}, \
    REMOTE_FLAGS
// clang-format on

// Sets the members of a zeroed session that session_begin needs. Only with `needs_store` must a
// daemon answer. Anything but EXIT_DONE has been reported.
enum exit_status backup_prepare(const struct invocation *invocation, bool needs_store,
                                struct session *session);
// Ends a command: gives up the lock, saves the state, prints `result` unless it is NULL, and then
// reports the error if `r` is negative.
enum exit_status backup_conclude(const struct invocation *invocation, struct session *session,
                                 int r, const struct err *err, struct json *result,
                                 remote_show_fn *show);
// For a table: the first eight digits of the id at that path, or NULL.
const char *backup_short_id(struct arena *arena, const struct json *object, const char *path);
// Likewise, the size at that path.
const char *backup_size_at(struct arena *arena, const struct json *object, const char *path);
