#include "cli/backup_options.h"

#include <unistd.h>

#include "base/log.h"
#include "base/str.h"
#include "cli/progress.h"
#include "codec/quantity.h"
#include "daemon/systemd.h"
#include "restic/lock.h"
#include "restic/target/pace.h"

static const struct {
    char flag[20], key[16];
    bool is_path;
} overrides[] = {
    {"repository", "repository", true},
    {"password-file", "passwordFile", true},
    {"credentials-file", "credentialsFile", true},
    {"ca-file", "caFile", true},
    {"proxy", "proxy", false},
    {"bandwidth", "bandwidth", false},
};

static void draw(void)
{
    progress_draw(pace.phase, pace.done_bytes, pace.total_bytes);
}

// The files come first, so that a command works before the daemon has been restarted. Files with a
// mistake are passed over: a default in place of a `keep` could forget too much.
static const struct json *configured_mapping(const struct invocation *invocation,
                                             struct session *session)
{
    struct config config;
    struct err ignored;
    if (!session->is_scheduled &&
        config_load(&session->arena, flag_value(invocation, "config"), &config, &ignored) == 0 &&
        config.backup)
        return config.backup;
    return json_member(session->plan, "settings");
}

static int read_settings(const struct invocation *invocation, struct session *session,
                         struct err *err)
{
    struct arena *arena = &session->arena;
    const struct json *configured = configured_mapping(invocation, session);
    struct json *mapping = configured ? json_copy(arena, configured) : json_new(arena, JSON_OBJECT);
    if (backup_settings_read(arena, mapping, &session->settings, err) < 0)
        return err_wrap(err, "backup");
    const char *configured_repository = session->settings.repository;
    auto_free char *here = getcwd(NULL, 0);
    for (size_t i = 0; i < ARRAY_LEN(overrides); i++) {
        const char *text = flag_value(invocation, overrides[i].flag);
        if (!text)
            continue;
        // A colon before any slash makes it an address.
        if (overrides[i].is_path && *text != '/' && text[strcspn(text, ":/")] != ':')
            text = str_join(arena, str_or(here, "/proc/self/cwd"), "/", text, NULL);
        json_set(mapping, overrides[i].key, json_build(arena, "%s", text));
        if (backup_settings_read(arena, mapping, &session->settings, err) < 0)
            return err_set(err, -EINVAL, "--%s%s", overrides[i].flag, strchr(err->msg, ':'));
    }
    session->is_configured =
        configured_repository && str_eq(configured_repository, session->settings.repository);
    return 0;
}

enum exit_status backup_prepare(const struct invocation *invocation, bool needs_store,
                                struct session *session)
{
    struct arena *arena = &session->arena;
    struct json *plan = NULL;
    struct err err;
    session->is_scheduled = flag_value(invocation, "scheduled") != NULL;
    log_setup(LOG_LEVEL_INFO, session->is_scheduled && systemd_has_our_log());
    if (remote_socket(invocation, arena, &session->socket, &err) < 0)
        return command_fail(EXIT_USAGE, "%s", err.msg);
    int r = remote_call(session->socket, "backup.plan",
                        json_build(arena, "{claims: %d}", needs_store), arena, &plan, &err);
    if (r < 0 && needs_store)
        return command_fail(EXIT_FAILED, "%s", err.msg);
    if (needs_store && !json_member(plan, "storeId"))
        return command_fail(
            EXIT_FAILED, "this daemon keeps no volumes: it is configured with `hostpath: false`");
    session->plan = plan;
    if (read_settings(invocation, session, &err) < 0)
        return command_fail(EXIT_USAGE, "%s", err.msg);
    pace_catch_signals();
    pace.draw = progress_has_terminal() ? draw : NULL;
    return EXIT_DONE;
}

enum exit_status backup_conclude(const struct invocation *invocation, struct session *session,
                                 int r, const struct err *err, struct json *result,
                                 remote_show_fn *show)
{
    struct err unsaved;
    lock_release(&session->repository);
    bool is_saved = session_save_state(session, &unsaved) == 0;
    pace.draw = NULL;
    progress_clear();
    if (result) {
        json_set(result, "traffic",
                 json_build(&session->arena, "{sentBytes: %ld, receivedBytes: %ld, requests: %ld}",
                            pace.sent_bytes, pace.received_bytes, pace.requests));
        remote_print(invocation, result, show);
    }
    if (r < 0)
        command_fail(EXIT_FAILED, "%s", err->msg);
    // The daemon takes a scheduled run's EXIT_FAILED to mean that the state has the cause.
    if (!is_saved)
        return command_fail(session->is_scheduled ? EXIT_USAGE : EXIT_FAILED, "%s", unsaved.msg);
    return r >= 0                                           ? EXIT_DONE
           : session->is_scheduled && !session->keeps_state ? EXIT_USAGE
                                                            : EXIT_FAILED;
}

const char *backup_short_id(struct arena *arena, const struct json *object, const char *path)
{
    return arena_printf(arena, "%.8s", str_or(json_get_string(object, path), ""));
}

const char *backup_size_at(struct arena *arena, const struct json *object, const char *path)
{
    return json_get(object, path)
               ? arena_strdup(arena, quantity_human(json_get_int(object, path, 0)).text)
               : NULL;
}
