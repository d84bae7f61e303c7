#include "share/mounts.h"

#include "base/backoff.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/str.h"
#include "host/mount/mount_table.h"
#include "share/layout.h"
#include "share/observe.h"
#include "share/target.h"
#include "share/tmpfs.h"

enum { PUBLISH_TIMEOUT_MS = 30000, FIRST_RETRY_MS = 1000, LONGEST_RETRY_MS = 60000 };

static struct share_mount *mount_new(struct shares *shares, const char *target, const char *source)
{
    struct share_mount *mount = xzalloc(sizeof *mount);
    mount->shares = shares;
    mount->target = arena_strdup(&mount->arena, target);
    if (source)
        share_use_decode(&mount->arena, source, &mount->use);
    list_append(&shares->mounts, &mount->link);
    return mount;
}

void mount_release_watches(struct share_mount *mount)
{
    grant_drop(mount->grant);
    backing_drop(mount->backing);
    mount->grant = NULL;
    mount->backing = NULL;
}

static void mount_free(struct share_mount *mount)
{
    shares_wake(mount->shares);
    list_remove(&mount->shares->mounts, &mount->link);
    mount_release_watches(mount);
    arena_free(&mount->arena);
    free(mount->message);
    free(mount);
}

struct share_mount *mounts_find(const struct shares *shares, const char *target)
{
    LIST_FOREACH (struct share_mount, mount, &shares->mounts)
        if (str_eq(mount->target, target))
            return mount;
    return NULL;
}

int mounts_recover(struct shares *shares, struct err *err)
{
    auto_arena struct arena arena = {0};
    struct mount_table table;
    const char *root = target_root(shares->options.kubelet_dir, &arena);
    if (!root)
        return 0;
    if (mount_table_read(&arena, &table, err) < 0)
        return err_code(err);
    for (const struct mount_entry *entry = table.entries; entry < table.entries + table.count;
         entry++) {
        // A subPath shows the same filesystem with another root.
        if (!str_eq(entry->type, "tmpfs") || !str_eq(entry->root, "/") ||
            !path_is_within(entry->path, root) || mounts_find(shares, entry->path) ||
            !share_use_decode(&arena, entry->source, &(struct share_use){0}))
            continue;
        auto_close int fd = tmpfs_open(entry->path, entry->device, &(struct err){0});
        if (fd < 0)
            continue;
        struct share_mount *mount = mount_new(shares, entry->path, entry->source);
        mount->device = entry->device;
        mount->origin = layout_origin(fd);
    }
    return 0;
}

static void set_state(struct share_mount *mount, enum mount_state state, const char *message)
{
    if (state != mount->state && state != MOUNT_WAITING && mount->device)
        log_write(message ? LOG_LEVEL_WARN : LOG_LEVEL_DEBUG, "share %s in pod %s/%s: %s",
                  mount->use.user.share, mount->use.user.namespace, mount->use.pod,
                  str_or(message, mount_state_name(state)));
    mount->state = state;
    free(mount->message);
    mount->message = xstrdup(message);
}

static int change_files(struct share_mount *mount, dev_t device, struct err *err)
{
    auto_close int fd = tmpfs_open(mount->target, device, err);
    if (fd < 0)
        return fd;
    return mount->work == WORK_WRITE ? layout_write(fd, mount->content, err)
                                     : layout_clear(fd, err);
}

// Unmounts again after a failed write. Otherwise the kubelet's next call would find a mount and
// succeed, and the pod would start without its files.
static int mount_and_fill(struct share_mount *mount, struct err *err)
{
    auto_arena struct arena arena = {0};
    if (tmpfs_mount(mount->target, share_use_encode(&arena, &mount->use), &mount->new_device, err) <
        0)
        return err_code(err);
    int r = change_files(mount, mount->new_device, err);
    if (r < 0)
        tmpfs_remove(mount->target, &(struct err){0});
    return r;
}

static void run_work(struct job *job)
{
    struct share_mount *mount = CONTAINER_OF(job, struct share_mount, job);
    struct err err = {0};
    int r = mount->work == WORK_REMOVE ? tmpfs_remove(mount->target, &err)
            : mount->device            ? change_files(mount, mount->device, &err)
                                       : mount_and_fill(mount, &err);
    mount->failure = r < 0 ? err : (struct err){0};
}

static void send_failure_event(const struct share_mount *mount)
{
    static const struct kube_kind pod_kind = {.api_version = "v1", .kind = "Pod", .plural = "pods"};
    events_send(mount->shares->events, &(struct event){.kind = &pod_kind,
                                                       .namespace = mount->use.user.namespace,
                                                       .name = mount->use.pod,
                                                       .uid = mount->use.pod_uid,
                                                       .type = EVENT_WARNING,
                                                       .reason = "FileSystemError",
                                                       .message = mount->failure.msg});
}

// Also frees `mount` if nothing was mounted for it.
static void fail_publishing(struct share_mount *mount, enum grpc_code code, const char *message)
{
    if (code == GRPC_INTERNAL) {
        mount->shares->counters.mount_requests++;
        mount->shares->counters.mount_failures++;
    }
    csi_fail(mount->publishing, code, "%s", message);
    mount->publishing = NULL;
    if (!mount->device && !mount->work)
        mount_free(mount);
}

static void finish_removal(struct share_mount *mount)
{
    struct csi_call *call = mount->unpublishing;
    mount->unpublishing = NULL;
    if (mount->failure.code)
        csi_fail(call, GRPC_INTERNAL, "%s", mount->failure.msg);
    else
        csi_reply(call, NULL);
    if (!mount->failure.code || !mount->device)
        mount_free(mount);
}

static void note_failure(struct share_mount *mount, enum mount_work work)
{
    if (mount->failure.code == -ESTALE && mount->device) {
        // Somebody else has unmounted it. A pending call starts afresh.
        mount->device = mount->origin = mount->written_serial = 0;
        if (!mount->publishing && !mount->unpublishing)
            mount_free(mount);
        return;
    }
    mount->written_serial = 0;
    mount->failed_work = work;
    mount->retry_ms =
        clock_steady_ms() + backoff_next_ms(&mount->failures, FIRST_RETRY_MS, LONGEST_RETRY_MS);
    set_state(mount, MOUNT_WRITE_FAILED, mount->failure.msg);
    send_failure_event(mount);
    if (mount->publishing)
        fail_publishing(mount, GRPC_INTERNAL, mount->failure.msg);
}

static void finish_work(struct job *job)
{
    struct share_mount *mount = CONTAINER_OF(job, struct share_mount, job);
    enum mount_work work = mount->work;
    uint32_t origin = mount->content ? mount->content->origin : 0;
    share_content_drop(mount->content);
    mount->content = NULL;
    mount->work = WORK_NONE;
    shares_wake(mount->shares);
    if (mount->shares->stopped) {
        mount_free(mount);
    } else if (work == WORK_REMOVE) {
        finish_removal(mount);
    } else if (mount->failure.code) {
        note_failure(mount, work);
    } else {
        if (!mount->device) {
            mount->device = mount->new_device;
            mount->shares->counters.mount_requests++;
        }
        mount->origin = origin;
        mount->cleared = work == WORK_CLEAR;
        mount->failed_work = WORK_NONE;
        mount->failures = 0;
    }
}

static void start_work(struct share_mount *mount, enum mount_work work)
{
    mount->work = work;
    mount->job = (struct job){.run = run_work, .done = finish_work};
    jobs_submit(mount->shares->options.jobs, JOB_SHORT, &mount->job);
}

static enum grpc_code code_for(enum mount_state state)
{
    switch (state) {
    case MOUNT_DISABLED:
        return GRPC_FAILED_PRECONDITION;
    case MOUNT_DENIED:
        return GRPC_PERMISSION_DENIED;
    case MOUNT_SHARE_MISSING:
    case MOUNT_SHARE_INVALID:
        return GRPC_INVALID_ARGUMENT;
    default:
        return GRPC_INTERNAL;
    }
}

// Returns false if the mount has been freed.
static bool settle_publishing(struct share_mount *mount, enum mount_work needed, int64_t now_ms)
{
    bool hopeful = mount->state == MOUNT_CURRENT ||
                   (mount->state == MOUNT_WAITING && now_ms < mount->publish_deadline_ms);
    if (mount->origin && needed != WORK_CLEAR) {
        csi_reply(mount->publishing, NULL);
        mount->publishing = NULL;
    } else if (!hopeful) {
        bool stays = mount->device;
        fail_publishing(mount, code_for(mount->state), str_or(mount->message, "no answer came"));
        return stays;
    }
    return true;
}

static enum mount_work work_needed(const struct share_mount *mount, struct mount_decision decision)
{
    if (decision.files == FILES_CLEAR && mount->device && !mount->cleared)
        return WORK_CLEAR;
    if (decision.files == FILES_WRITE && mount->written_serial != mount->backing->serial)
        return WORK_WRITE;
    return WORK_NONE;
}

// Returns false if the mount has been freed.
static bool reconcile(struct share_mount *mount, int64_t now_ms)
{
    if (mount->unpublishing) {
        start_work(mount, WORK_REMOVE);
        return true;
    }
    auto_arena struct arena arena = {0};
    struct observation seen = mount_observe(mount, &arena);
    enum mount_work needed = work_needed(mount, seen.decision);
    // The backoff holds back only the kind of work that failed, so a failed write never delays a
    // revocation.
    if (needed && needed == mount->failed_work && now_ms < mount->retry_ms) {
        set_state(mount, MOUNT_WRITE_FAILED, mount->failure.msg);
        return true;
    }
    set_state(mount, seen.decision.state, seen.message);
    if (mount->publishing && !settle_publishing(mount, needed, now_ms))
        return false;
    if (needed == WORK_CLEAR) {
        mount->written_serial = 0;
    } else if (needed == WORK_WRITE) {
        mount->written_serial = mount->backing->serial;
        mount->content = share_content_hold(mount->backing->content);
        mount->cleared = false;
    }
    if (needed)
        start_work(mount, needed);
    return true;
}

int64_t mounts_reconcile(struct shares *shares, int64_t now_ms)
{
    int64_t next_ms = INT64_MAX;
    LIST_FOREACH (struct share_mount, mount, &shares->mounts) {
        if (mount->work || !reconcile(mount, now_ms) || mount->work)
            continue;
        if (mount->publishing && mount->publish_deadline_ms < next_ms)
            next_ms = mount->publish_deadline_ms;
        if (now_ms < mount->retry_ms && mount->retry_ms < next_ms)
            next_ms = mount->retry_ms;
    }
    backings_trim(&shares->backings);
    return next_ms;
}

// `mount` is the one at `target`, or NULL.
static void accept_publish(struct shares *shares, struct share_mount *mount, const char *target,
                           const char *source, struct csi_call *call)
{
    if (mount && !str_eq(source, share_use_encode(&call->arena, &mount->use))) {
        csi_fail(call, GRPC_ALREADY_EXISTS, "%s is already mounted with other attributes", target);
        return;
    }
    mount = mount ? mount : mount_new(shares, target, source);
    mount->publishing = call;
    mount->publish_deadline_ms = clock_steady_ms() + PUBLISH_TIMEOUT_MS;
    mount->retry_ms = 0;
    // The call's own access review has just passed, so an earlier denial is out of date.
    if (!mount->grant)
        mount->grant = grant_hold(&shares->grants, &mount->use.user);
    grant_suspend_denial(mount->grant);
    shares_wake(shares);
}

static void run_verify(struct job *job)
{
    struct share_mount *mount = CONTAINER_OF(job, struct share_mount, job);
    auto_close int fd = tmpfs_open(mount->target, mount->device, &(struct err){0});
    mount->vanished = fd == -ESTALE;
}

static void finish_verify(struct job *job)
{
    struct share_mount *mount = CONTAINER_OF(job, struct share_mount, job);
    struct shares *shares = mount->shares;
    if (shares->stopped) {
        mount_free(mount);
        return;
    }
    struct csi_call *call = mount->publishing;
    const char *target = arena_strdup(&call->arena, mount->target), *source = mount->asked_source;
    mount->publishing = NULL;
    mount->work = WORK_NONE;
    shares_wake(shares);
    if (mount->vanished) {
        mount_free(mount);
        mount = NULL;
    }
    accept_publish(shares, mount, target, source, call);
}

void mounts_publish(struct shares *shares, const char *target, const struct share_use *use,
                    struct csi_call *call)
{
    const char *source = share_use_encode(&call->arena, use);
    struct share_mount *mount = mounts_find(shares, target);
    if (!mount || !mount->device || mount->work) {
        accept_publish(shares, mount, target, source, call);
        return;
    }
    // If somebody has unmounted the tmpfs, success would start the pod on an empty directory.
    mount->publishing = call;
    mount->asked_source = source;
    mount->work = WORK_VERIFY;
    mount->job = (struct job){.run = run_verify, .done = finish_verify};
    jobs_submit(shares->options.jobs, JOB_SHORT, &mount->job);
}

void mounts_unpublish(struct shares *shares, const char *target, struct csi_call *call)
{
    struct share_mount *mount = mounts_find(shares, target);
    mount = mount ? mount : mount_new(shares, target, NULL);
    mount->unpublishing = call;
    shares_wake(shares);
}

void mounts_stop(struct shares *shares)
{
    LIST_FOREACH (struct share_mount, mount, &shares->mounts) {
        struct csi_call *call = mount->publishing ? mount->publishing : mount->unpublishing;
        if (call)
            csi_fail(call, GRPC_UNAVAILABLE, "Orlop is stopping");
        mount_release_watches(mount);
        if (!mount->work)
            mount_free(mount);
    }
}
