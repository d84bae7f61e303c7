// orlop volume unmount
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/str.h"
#include "cli/remote.h"
#include "config/distros.h"
#include "tasks/unmount.h"

static void show(const struct json *result, struct arena *arena)
{
    (void)arena;
    JSON_FOREACH (path, json_member(result, "unmounted")) {
        auto_buf struct buf printable = {0};
        str_add_printable(&printable, path->text);
        printf("Unmounted %s\n", buf_text(&printable));
    }
    if (json_get_bool(result, "safe"))
        printf("No volume of %s is mounted, and removing %s erases none.\n",
               json_get_string(result, "stateDir"), json_get_string(result, "kubeletDir"));
}

static const char *volume_being_mounted(const struct json *status)
{
    JSON_FOREACH (work, json_member(status, "work"))
        if (str_eq(json_get_string(work, "operation"), "stage") ||
            str_eq(json_get_string(work, "operation"), "publish"))
            return json_get_string(work, "id");
    return NULL;
}

// A mount that the kubelet asked for before it stopped may still be waiting, as for a snapshot.
// `*ret_status` is NULL if no daemon runs.
static int await_daemons_mounts(const char *socket, struct arena *arena, struct json **ret_status,
                                struct err *err)
{
    enum { PATIENCE_MS = 60 * 1000, POLL_US = 250 * 1000 };
    for (int64_t deadline = clock_steady_ms() + PATIENCE_MS;; usleep(POLL_US)) {
        int r = remote_call(socket, "status", NULL, arena, ret_status, err);
        if (r == -ECONNREFUSED) {
            *ret_status = NULL;
            return 0;
        }
        if (r < 0)
            return err_wrap(err, "cannot tell whether the daemon is mounting a volume; run this as "
                                 "root, or after `systemctl stop orlop`");
        const char *id = volume_being_mounted(*ret_status);
        if (!id)
            return 0;
        if (clock_steady_ms() > deadline)
            return err_set(err, -EBUSY,
                           "the daemon is still mounting volume %s; stop the kubelet, and run this "
                           "again after `systemctl stop orlop`",
                           id);
    }
}

// Without a daemon to ask, a mistake in the configuration could hide where the store is.
static int find_directories(const struct invocation *invocation, const struct json *status,
                            struct arena *arena, struct config *config, struct err *err)
{
    const char *state_dir = flag_value(invocation, "state-dir"),
               *kubelet_dir = flag_value(invocation, "kubelet-dir");
    *config = (struct config){.state_dir = json_get_string(status, "store.path"),
                              .kubelet_dir = json_get_string(status, "kubeletDir")};
    if (!config->state_dir && !(state_dir && kubelet_dir) &&
        config_load(arena, flag_value(invocation, "config"), config, err) < 0)
        return err_code(err);
    if ((state_dir &&
         config_override(arena, config, "stateDir", "state-dir", state_dir, err) < 0) ||
        (kubelet_dir &&
         config_override(arena, config, "kubeletDir", "kubelet-dir", kubelet_dir, err) < 0))
        return err_code(err);
    if (!config->kubelet_dir)
        config->kubelet_dir = config_detect_distro(arena, "").kubelet_dir;
    return 0;
}

static enum exit_status refuse(enum exit_status status, const struct err *err)
{
    return command_fail(status, "do not reset the node yet: %s", err->msg);
}

static enum exit_status unmount(const struct invocation *invocation)
{
    auto_arena struct arena arena = {0};
    struct err err = {0};
    const char *socket;
    struct json *status;
    struct config config;
    if (!flag_value(invocation, "all"))
        return command_fail(EXIT_USAGE, "give --all; to unmount one volume, stop its pods");
    if (remote_socket(invocation, &arena, &socket, &err) < 0)
        return refuse(EXIT_USAGE, &err);
    if (await_daemons_mounts(socket, &arena, &status, &err) < 0)
        return refuse(EXIT_FAILED, &err);
    if (find_directories(invocation, status, &arena, &config, &err) < 0)
        return refuse(EXIT_USAGE, &err);

    struct json *unmounted = json_new(&arena, JSON_ARRAY);
    bool safe =
        unmount_all_volumes(config.state_dir, config.kubelet_dir, &arena, unmounted, &err) == 0;
    remote_print(invocation,
                 json_build(&arena, "{safe: %d, stateDir: %s, kubeletDir: %s, unmounted: %p}", safe,
                            config.state_dir, config.kubelet_dir, unmounted),
                 show);
    return safe ? EXIT_DONE : refuse(EXIT_FAILED, &err);
}

const struct command volume_unmount_command = {
    .name = "volume unmount",
    .summary = "unmount every volume, before a reset of the node",
    .description =
        "A reset, such as `microshift-cleanup-data --all`, removes the kubelet's directory,\n"
        "and with it the files of every volume that is mounted there. Stop the kubelet,\n"
        "run this, and reset the node only if it succeeds. It erases nothing, and works\n"
        "with or without the daemon.",
    .flags =
        (const struct flag[]){
            {"all", 0, NULL, "every volume of this node (required)"},
            {"state-dir", 0, "DIR", "the store (default: the daemon's, or as configured)"},
            {"kubelet-dir", 0, "DIR", "the kubelet's root (default: likewise)"},
            REMOTE_FLAGS,
            {0},
        },
    .run = unmount,
};
