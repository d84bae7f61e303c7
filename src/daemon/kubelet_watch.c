#include "daemon/kubelet_watch.h"

#include <libgen.h>
#include <sys/stat.h>

#include "base/backoff.h"
#include "base/file.h"
#include "base/log.h"
#include "base/str.h"
#include "config/distros.h"
#include "config/running_kubelet.h"
#include "host/proc_fd.h"

// Mounts come in bursts, and one look does for a burst.
enum { AFTER_MOUNT_MS = 500, FIRST_LOOK_MS = 1000, LONGEST_PAUSE_MS = 10000 };

// What a path leads to.
struct place {
    int mount_id; // of the nearest directory that exists; negative if it cannot be told
    dev_t device;
    ino_t inode; // 0 if the directory itself does not exist
};

struct kubelet_watch {
    struct kubelet_watch_options options;
    int mounts_fd;
    uv_poll_t mounts;
    uv_timer_t timer;
    unsigned looks;
    struct job job;
    bool is_looking, mounts_changed, stopped;

    // The worker's, while it looks.
    struct place place;
    bool knows_kubelet;
    char *moved_to;
};

static struct place place_of(const char *directory)
{
    auto_free char *copy = xstrdup(directory);
    char *path = copy;
    bool exists = true;
    auto_close int fd = -1;
    while ((fd = open(path, O_PATH | O_CLOEXEC)) < 0 && errno == ENOENT) {
        path = dirname(path);
        exists = false;
    }
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return (struct place){.mount_id = -1};
    return (struct place){proc_fd_mount_id(fd), status.st_dev, exists ? status.st_ino : 0};
}

// A running kubelet's word counts most. Once one is known, the distribution's files no longer
// count: they may be edited long before the kubelet restarts.
static const char *wanted_directory(struct kubelet_watch *watch, struct arena *arena)
{
    const struct kubelet_watch_options *options = &watch->options;
    if (options->is_configured)
        return options->directory;
    const char *running = config_running_kubelet_dir(arena, "", options->directory);
    watch->knows_kubelet |= running != NULL;
    if (watch->knows_kubelet)
        return str_or(running, options->directory);
    struct distro_facts found = config_detect_distro(arena, "");
    return found.expects_kubelet ? found.kubelet_dir : NULL;
}

static bool has_moved(struct kubelet_watch *watch, const char *directory)
{
    if (watch->options.is_awaited)
        return true;
    const struct place was = watch->place, now = place_of(directory);
    // Under another name, or bound onto itself as the kubelet does, it is the same directory.
    bool is_same = now.inode && now.inode == was.inode && now.device == was.device;
    // If it was only removed, the listeners make their sockets again.
    bool is_remade = str_eq(directory, watch->options.directory) &&
                     (now.mount_id == was.mount_id || was.mount_id < 0);
    if (now.mount_id < 0)
        return false;
    if (!is_same && !is_remade)
        return true;
    if (str_eq(directory, watch->options.directory))
        watch->place = now;
    return false;
}

static void look(struct job *job)
{
    struct kubelet_watch *watch = CONTAINER_OF(job, struct kubelet_watch, job);
    auto_arena struct arena arena = {0};
    // If the data disk has gone too, a new start would take what lies beneath it for the store.
    const struct kubelet_watch_options *options = &watch->options;
    bool is_store_missing =
        options->state_dir && file_has_moved(options->state_dir, options->store_at_start);
    const char *directory = is_store_missing ? NULL : wanted_directory(watch, &arena);
    watch->moved_to = directory && has_moved(watch, directory) ? xstrdup(directory) : NULL;
}

static void start_look(uv_timer_t *timer)
{
    struct kubelet_watch *watch = timer->data;
    watch->knows_kubelet |= watch->options.is_registered(watch->options.context);
    watch->is_looking = true;
    watch->mounts_changed = false;
    jobs_submit(watch->options.jobs, JOB_SHORT, &watch->job);
}

static void plan_look(struct kubelet_watch *watch)
{
    if (watch->mounts_changed)
        uv_timer_start(&watch->timer, start_look, AFTER_MOUNT_MS, 0);
    else if (!watch->options.is_configured && !watch->knows_kubelet)
        uv_timer_start(&watch->timer, start_look,
                       backoff_next_ms(&watch->looks, FIRST_LOOK_MS, LONGEST_PAUSE_MS), 0);
}

static void looked(struct job *job)
{
    struct kubelet_watch *watch = CONTAINER_OF(job, struct kubelet_watch, job);
    auto_free char *moved_to = watch->moved_to;
    watch->is_looking = false;
    if (watch->stopped)
        return;
    plan_look(watch);
    if (moved_to)
        watch->options.moved(watch->options.context, moved_to);
}

static void on_mounts_changed(uv_poll_t *poll, int status, int events)
{
    (void)status, (void)events;
    struct kubelet_watch *watch = poll->data;
    bool is_planned = watch->mounts_changed;
    watch->mounts_changed = true;
    if (!is_planned && !watch->is_looking)
        plan_look(watch);
}

struct kubelet_watch *kubelet_watch_new(uv_loop_t *loop,
                                        const struct kubelet_watch_options *options)
{
    struct kubelet_watch *watch = xmalloc(sizeof *watch);
    *watch = (struct kubelet_watch){.options = *options,
                                    .mounts_fd = open("/proc/self/mountinfo", O_RDONLY | O_CLOEXEC),
                                    .job = {.run = look, .done = looked}};
    if (watch->mounts_fd < 0 || uv_poll_init(loop, &watch->mounts, watch->mounts_fd) < 0) {
        log_warn("cannot watch /proc/self/mountinfo; restart Orlop after mounting a disk over %s",
                 options->directory);
        fd_close(&watch->mounts_fd);
    }
    uv_timer_init(loop, &watch->timer);
    watch->mounts.data = watch->timer.data = watch;
    watch->place = place_of(options->directory);
    return watch;
}

void kubelet_watch_start(struct kubelet_watch *watch)
{
    // Making the sockets may have made the directory.
    struct place now = place_of(watch->options.directory);
    if (now.mount_id == watch->place.mount_id)
        watch->place = now;
    // The kernel reports a change once, and adding the file to the loop uses that report up.
    watch->mounts_changed = true;
    if (watch->mounts_fd >= 0)
        uv_poll_start(&watch->mounts, UV_PRIORITIZED, on_mounts_changed);
    plan_look(watch);
}

void kubelet_watch_stop(struct kubelet_watch *watch)
{
    watch->stopped = true;
    if (watch->mounts_fd >= 0)
        uv_close((uv_handle_t *)&watch->mounts, NULL);
    uv_close((uv_handle_t *)&watch->timer, NULL);
}

void kubelet_watch_free(struct kubelet_watch *watch)
{
    fd_close(&watch->mounts_fd);
    free(watch);
}
