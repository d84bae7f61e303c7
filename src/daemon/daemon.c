#include "daemon/daemon.h"

#include <libgen.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/str.h"
#include "base/version.h"
#include "config/distros.h"
#include "daemon/backup_scheduler.h"
#include "daemon/kubelet_watch.h"
#include "daemon/metrics_server.h"
#include "daemon/rpc/admin.h"
#include "daemon/systemd.h"
#include "host/remedy.h"
#include "store/store_marker.h"
#include "volume/loading.h"
#include "volume/pool.h"

static const int stop_signals[] = {SIGTERM, SIGINT, SIGHUP};

struct daemon {
    const struct config *config;
    struct arena arena;
    const char *runtime_dir;
    char node_name[CONFIG_LONGEST_NODE_NAME + 1]; // the parts borrow it, and so see a rename
    int lock_fd;
    uv_loop_t loop;
    uv_signal_t signals[ARRAY_LEN(stop_signals)];
    uv_timer_t watchdog;
    struct jobs *jobs;
    struct admin parts; // each NULL until it has started
    struct control_server *control;
    struct metrics_server *metrics;
    struct kubelet_watch *kubelet_watch;
    const char *sockets_dir; // the kubelet's directory, or a stand-in while that is awaited
    const char *moved_to; // where the kubelet's directory is now, if the parts are to start again
    bool had_store, stopping;
};

static void set_node_name(void *context, const char *name)
{
    struct daemon *daemon = context;
    snprintf(daemon->node_name, sizeof daemon->node_name, "%s", name);
}

// Names that are not configured come from the Kubernetes distribution that is installed.
static void settle_names(struct daemon *daemon)
{
    const struct config *config = daemon->config;
    struct distro_facts found = {0};
    if (!config->node_name || !config->kubelet_dir)
        found = config_detect_distro(&daemon->arena, "");
    if (found.name)
        log_info("found %s", found.name);
    if (!*daemon->node_name)
        set_node_name(daemon, str_or(config->node_name, found.node_name));
    const char *kubelet_dir = str_or(daemon->moved_to, config->kubelet_dir);
    daemon->moved_to = NULL;
    daemon->parts = (struct admin){.node_name = daemon->node_name,
                                   .kubelet_dir = str_or(kubelet_dir, found.kubelet_dir),
                                   .awaits_kubelet_dir = !kubelet_dir && !found.expects_kubelet,
                                   .state_dir = config->state_dir,
                                   .kubeconfig = config->kubeconfig,
                                   .backup = config->backup};
    daemon->runtime_dir = dirname(arena_strdup(&daemon->arena, config->socket));
    daemon->sockets_dir = daemon->parts.awaits_kubelet_dir
                              ? arena_printf(&daemon->arena, "%s/no-kubelet", daemon->runtime_dir)
                              : daemon->parts.kubelet_dir;
}

// The file stays: removing it would let two daemons lock two different files of that name.
static int take_lock(struct daemon *daemon, struct err *err)
{
    if (daemon->lock_fd >= 0)
        return 0;
    const char *socket = daemon->config->socket;
    const char *path = arena_printf(&daemon->arena, "%s.lock", socket);
    int r = dir_make_all(daemon->runtime_dir, 0700, err);
    if (r < 0)
        return r;
    daemon->lock_fd = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (daemon->lock_fd < 0)
        return err_sys(err, "open %s", path);
    if (flock(daemon->lock_fd, LOCK_EX | LOCK_NB) == 0)
        return 0;
    if (errno != EWOULDBLOCK)
        return err_sys(err, "lock %s", path);
    return err_set(err, -EBUSY, "another daemon is already running on %s; stop it first", socket);
}

static void api_state_changed(void *context)
{
    struct daemon *daemon = context;
    if (!daemon->stopping)
        systemd_notify_status(kube_client_message(daemon->parts.client));
}

// A wrong kubeconfig fails the start only if it was configured. One that Orlop found by itself may
// have been cut short by a power cut, and its distribution, which starts after Orlop, will rewrite
// it.
static int check_kubeconfig(const struct daemon *daemon, struct err *err)
{
    const char *named[] = {daemon->config->kubeconfig, NULL};
    return *named ? kube_client_check(named, err) : 0;
}

static void start_client(struct daemon *daemon)
{
    const char *named[] = {daemon->config->kubeconfig, NULL};
    daemon->parts.client = kube_client_new_tolerant(
        &daemon->loop, *named ? named : config_kubeconfig_candidates(&daemon->arena));
    kube_client_observe(daemon->parts.client, api_state_changed, daemon);
}

// The kubelet's directory alone cannot show that there was a store: it may have moved since.
static int check_store_present(struct daemon *daemon, struct err *err)
{
    const struct config *config = daemon->config;
    const char *path = config->state_dir;
    if (daemon->had_store && access(arena_printf(&daemon->arena, "%s/store.json", path), F_OK) < 0)
        return err_set(err, -ENOMEDIUM, "the store is no longer at %s; mount the data disk there",
                       path);
    const char **dirs = config_marker_dirs(&daemon->arena, config, daemon->parts.kubelet_dir);
    return store_markers_check(dirs, path, err) < 0 ? err_wrap(err, "store at %s", path) : 0;
}

static void note_store(struct daemon *daemon)
{
    struct err err;
    daemon->had_store = true;
    if (config_uses_own_marker(daemon->config) &&
        store_marker_note(CONFIG_OWN_MARKER_DIR, daemon->config->state_dir,
                          volumes_store_id(daemon->parts.volumes), &err) < 0)
        log_warn("if the kubelet's directory moves, only /etc/fstab can show a missing data disk: "
                 "%s",
                 err.msg);
}

static int start_node_side(struct daemon *daemon, struct err *err)
{
    const struct config *config = daemon->config;
    struct admin *parts = &daemon->parts;
    const struct volumes_options options = {
        .state_dir = config->state_dir,
        .marker_dir = parts->awaits_kubelet_dir
                          ? CONFIG_OWN_MARKER_DIR
                          : config_marker_dir(&daemon->arena, parts->kubelet_dir),
        .runtime_dir = daemon->runtime_dir,
        .reserve = config->reserve,
        .pools = config->pools,
        .home_pool = config->default_pool,
        .overcommit = config->overcommit,
        .keep_deleted_ms = config->keep_deleted_ms,
        .readable_links = true,
        .require_init_mount_namespace = systemd_started_us(),
    };
    if (check_store_present(daemon, err) < 0 ||
        volumes_open(&daemon->loop, daemon->jobs, &options, &parts->volumes, err) < 0)
        return err_code(err);
    note_store(daemon);
    stat(config->state_dir, &parts->state_dir_at_start);
    parts->exports = export_log_open(daemon->jobs, config->state_dir, &parts->state_dir_at_start);
    log_info("store %s is in %s, on %s", volumes_store_id(parts->volumes), config->state_dir,
             volumes_next_pool(parts->volumes, NULL)->disk->facts.type);
    return hostpath_start(&daemon->loop, parts->volumes, daemon->sockets_dir, parts->node_name,
                          &parts->hostpath, err);
}

static void start_host_health(struct daemon *daemon)
{
    struct admin *parts = &daemon->parts;
    parts->host_health = host_health_new(&daemon->loop, parts->volumes ? parts->state_dir : NULL,
                                         &parts->state_dir_at_start, daemon->config->file);
}

static void bundles_applied(void *context)
{
    struct daemon *daemon = context;
    if (daemon->stopping)
        return;
    controllers_retry_now(daemon->parts.controllers);
    shares_retry_now(daemon->parts.shares);
}

static void share_gate_opened(void *context)
{
    struct daemon *daemon = context;
    if (daemon->parts.applier)
        applier_add_bundle(daemon->parts.applier, SHARE_BUNDLE);
}

static void start_shares(struct daemon *daemon)
{
    const struct config *config = daemon->config;
    // Without volumes this may be no node at all, so a cluster's FeatureGate is not enough.
    bool ignore_feature_gate = !config->hostpath && config->shared_resource == CONFIG_AUTO;
    daemon->parts.shares = shares_start(&(struct shares_options){
        .client = daemon->parts.client,
        .jobs = daemon->jobs,
        .kubelet_dir = daemon->sockets_dir,
        .node_name = daemon->parts.node_name,
        .mode = ignore_feature_gate ? CONFIG_OFF : config->shared_resource,
        .require_init_mount_namespace = systemd_started_us(),
        .gate_opened = share_gate_opened,
        .context = daemon,
    });
}

static void default_class_changed(void *context)
{
    struct daemon *daemon = context;
    if (daemon->parts.applier && !daemon->stopping)
        applier_apply_again(daemon->parts.applier);
}

static void start_cluster_side(struct daemon *daemon)
{
    static const enum snapshot_controller_mode modes[] = {
        [CONFIG_AUTO] = SNAPSHOT_CONTROLLER_AUTO,
        [CONFIG_ON] = SNAPSHOT_CONTROLLER_ON,
        [CONFIG_OFF] = SNAPSHOT_CONTROLLER_OFF,
    };
    struct admin *parts = &daemon->parts;
    parts->controllers = controllers_start(&(struct controllers_options){
        .client = parts->client,
        .volumes = parts->volumes,
        .node_name = parts->node_name,
        .snapshot_controller = modes[daemon->config->snapshot_controller],
        .auto_adopt = daemon->config->auto_adopt,
        .backs_up = parts->backup != NULL,
        .ids = config_machine_ids(&daemon->arena),
        // A snapshot controller alone is no node, and its name only has to be its own in the Lease.
        .rename = daemon->config->node_name || !parts->volumes ? NULL : set_node_name,
        .default_class_changed = default_class_changed,
        .context = daemon,
    });
    if (daemon->config->apply)
        parts->applier = applier_start(&(struct applier_options){
            .client = parts->client,
            .config = daemon->config,
            .node_name = parts->node_name,
            .applied = bundles_applied,
            .context = daemon,
        });
}

// Each part stops before those that it calls. Unfinished jobs keep the loop running.
static void stop_parts(struct daemon *daemon)
{
    struct admin *parts = &daemon->parts;
    daemon->stopping = true;
    if (daemon->kubelet_watch)
        kubelet_watch_stop(daemon->kubelet_watch);
    if (parts->backups)
        backup_scheduler_stop(parts->backups);
    if (daemon->control)
        control_server_stop(daemon->control);
    if (daemon->metrics)
        metrics_server_stop(daemon->metrics);
    if (parts->host_health)
        host_health_stop(parts->host_health);
    if (parts->volumes)
        volumes_stop_checks(parts->volumes);
    if (parts->applier)
        applier_stop(parts->applier);
    if (parts->controllers)
        controllers_stop(parts->controllers);
    if (parts->shares)
        shares_stop(parts->shares);
    if (parts->hostpath)
        hostpath_stop(parts->hostpath);
    if (parts->volumes)
        volumes_stop(parts->volumes);
    if (parts->client)
        kube_client_stop(parts->client);
}

static void signalled(uv_signal_t *handle, int number)
{
    struct daemon *daemon = handle->data;
    if (daemon->stopping && !daemon->moved_to)
        return;
    log_info("stopping on signal %d; pods keep their mounts", number);
    systemd_notify("STOPPING=1");
    daemon->moved_to = NULL;
    if (!daemon->stopping)
        stop_parts(daemon);
}

static bool is_registered(void *context)
{
    const struct daemon *daemon = context;
    const char *refusal;
    return daemon->parts.hostpath && hostpath_registered(daemon->parts.hostpath, &refusal);
}

// The sockets, the store marker and the shares' mounts all hang on that directory, so every part
// starts again, as it would in a new process.
static void kubelet_dir_moved(void *context, const char *directory)
{
    struct daemon *daemon = context;
    // A new start would undo `orlop uninstall`.
    if (controllers_are_retired(daemon->parts.controllers))
        return;
    log_info("the kubelet's directory %s is new; starting again there", directory);
    daemon->moved_to = arena_strdup(&daemon->arena, directory);
    stop_parts(daemon);
}

static void watch_kubelet_dir(struct daemon *daemon)
{
    const struct config *config = daemon->config;
    if (!config->hostpath && config->shared_resource != CONFIG_ON)
        return;
    const struct kubelet_watch_options options = {
        .jobs = daemon->jobs,
        .directory = daemon->parts.kubelet_dir,
        .is_configured = config->kubelet_dir != NULL,
        .is_awaited = daemon->parts.awaits_kubelet_dir,
        .state_dir = config->hostpath ? config->state_dir : NULL,
        .store_at_start = &daemon->parts.state_dir_at_start,
        .is_registered = is_registered,
        .moved = kubelet_dir_moved,
        .context = daemon};
    daemon->kubelet_watch = kubelet_watch_new(&daemon->loop, &options);
}

static int open_loop(struct daemon *daemon, struct err *err)
{
    int r = uv_loop_init(&daemon->loop);
    if (r < 0)
        return err_set(err, r, "make the event loop: %s", strerror(-r));
    for (size_t i = 0; i < ARRAY_LEN(stop_signals); i++) {
        uv_signal_t *handle = &daemon->signals[i];
        uv_signal_init(&daemon->loop, handle);
        handle->data = daemon;
        uv_signal_start(handle, signalled, stop_signals[i]);
        uv_unref((uv_handle_t *)handle);
    }
    uv_timer_init(&daemon->loop, &daemon->watchdog);
    uv_unref((uv_handle_t *)&daemon->watchdog);
    daemon->jobs = jobs_new(&daemon->loop);
    return 0;
}

// Once the loop has run dry.
static void free_parts(struct daemon *daemon)
{
    if (daemon->kubelet_watch)
        kubelet_watch_free(daemon->kubelet_watch);
    if (daemon->metrics)
        metrics_server_free(daemon->metrics);
    if (daemon->parts.host_health)
        host_health_free(daemon->parts.host_health);
    if (daemon->parts.backups)
        backup_scheduler_free(daemon->parts.backups);
    if (daemon->parts.exports)
        export_log_free(daemon->parts.exports);
    if (daemon->parts.controllers)
        controllers_free(daemon->parts.controllers);
    if (daemon->parts.shares)
        shares_free(daemon->parts.shares);
    if (daemon->parts.volumes)
        volumes_free(daemon->parts.volumes);
    daemon->kubelet_watch = NULL;
    daemon->control = NULL;
    daemon->metrics = NULL;
}

static void close_loop(struct daemon *daemon)
{
    jobs_free(daemon->jobs);
    uv_close((uv_handle_t *)&daemon->watchdog, NULL);
    for (size_t i = 0; i < ARRAY_LEN(stop_signals); i++) {
        uv_close((uv_handle_t *)&daemon->signals[i], NULL);
        signal(stop_signals[i], SIG_IGN); // a repeated one must not turn a clean stop into a kill
    }
    uv_run(&daemon->loop, UV_RUN_DEFAULT);
    if (uv_loop_close(&daemon->loop) < 0)
        log_warn("a part left a handle open");
}

// The kubelet starts after this, and finds the volumes of every pool that could be opened.
static void announce_readiness(void *context)
{
    struct daemon *daemon = context;
    if (daemon->stopping)
        return;
    log_info("Orlop " ORLOP_VERSION " is ready on node %s", daemon->parts.node_name);
    api_state_changed(daemon);
    systemd_notify("READY=1");
}

// Mounts are served meanwhile, and commands wait. Every other part needs all the records.
static int await_records(struct daemon *daemon, struct err *err)
{
    if (!daemon->parts.volumes)
        return 0;
    control_server_set_paused(daemon->control, true);
    return volumes_finish_loading(daemon->parts.volumes, &daemon->loop, err);
}

static void start_other_parts(struct daemon *daemon)
{
    start_client(daemon);
    control_server_set_paused(daemon->control, false);
    start_host_health(daemon);
    start_shares(daemon);
    start_cluster_side(daemon);
    if (daemon->kubelet_watch)
        kubelet_watch_start(daemon->kubelet_watch);
    if (daemon->parts.backup && daemon->parts.volumes)
        daemon->parts.backups = backup_scheduler_start(&daemon->loop, daemon->jobs, &daemon->parts,
                                                       daemon->config->socket);
    if (daemon->config->metrics_address)
        daemon->metrics =
            metrics_server_start(&daemon->loop, &daemon->parts, daemon->config->metrics_address);

    volumes_await_pools(daemon->parts.volumes, announce_readiness, daemon);
    systemd_feed_watchdog(&daemon->watchdog);
}

// Nothing here waits for the API server, which on some distributions starts after READY.
static enum daemon_end serve(struct daemon *daemon, struct err *err)
{
    if ((daemon->config->apply && applier_check(daemon->config, err) < 0) ||
        check_kubeconfig(daemon, err) < 0)
        return DAEMON_MISCONFIGURED;
    watch_kubelet_dir(daemon);
    if (take_lock(daemon, err) < 0 ||
        (daemon->config->hostpath && start_node_side(daemon, err) < 0) ||
        control_server_start(&daemon->loop, daemon->config->socket, admin_methods, &daemon->parts,
                             &daemon->control, err) < 0 ||
        await_records(daemon, err) < 0)
        return DAEMON_FAILED;
    if (!daemon->stopping)
        start_other_parts(daemon);
    uv_run(&daemon->loop, UV_RUN_DEFAULT);
    if (!daemon->moved_to)
        log_info("stopped");
    return DAEMON_STOPPED;
}

static void report_failure(struct err *err)
{
    remedy_append(err);
    log_error("%s%s", err->msg,
              err->code == -EACCES && geteuid() != 0 ? "; run Orlop as root" : "");
    systemd_notify_status(err->msg);
}

enum daemon_end daemon_run(const struct config *config)
{
    struct daemon daemon = {.config = config, .lock_fd = -1};
    struct err err = {0};
    umask(022);
    log_setup(config->log_level, systemd_has_our_log());
    if (open_loop(&daemon, &err) < 0) {
        report_failure(&err);
        return DAEMON_FAILED;
    }
    enum daemon_end end;
    do {
        daemon.stopping = false;
        settle_names(&daemon);
        end = serve(&daemon, &err);
        if (end != DAEMON_STOPPED) {
            report_failure(&err);
            if (!daemon.stopping)
                stop_parts(&daemon);
            uv_run(&daemon.loop, UV_RUN_DEFAULT);
        }
        free_parts(&daemon);
    } while (daemon.moved_to);
    close_loop(&daemon);
    fd_close(&daemon.lock_fd);
    arena_free(&daemon.arena);
    return end;
}
