#include "volume/inline_volume.h"

#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/str.h"
#include "base/waiters.h"
#include "volume/backend/backend.h"

void inline_volumes_set_kubelet_dir(struct volumes *volumes, const char *kubelet_dir)
{
    volumes->pods_dir = arena_printf(&volumes->arena, "%s/pods", kubelet_dir);
}

const char *inline_staging_path(const struct volumes *volumes, const struct record *volume,
                                struct arena *arena)
{
    return arena_printf(arena, "%s/inline/%s", volumes->options.runtime_dir, volume->id);
}

static bool is_being_mounted(const struct volumes *volumes, const struct record *volume)
{
    LIST_FOREACH (struct operation, operation, &volumes->operations)
        if (operation->mounts_subject && str_eq(operation->subject.id, volume->id))
            return true;
    return false;
}

// The kubelet may keep its pods in another directory than Orlop was told.
static bool may_be_published(const struct store *store, const struct record *volume)
{
    auto_arena struct arena arena = {0};
    struct err err;
    const struct mount_entry **mounts;
    auto_close int data_fd = store_open_data(store, volume, O_PATH, &err);
    if (data_fd < 0)
        return data_fd != -EUCLEAN;
    if (backend_of(volume)->find_mounts(data_fd, &arena, &mounts, &err) < 0)
        return true;
    // Only the staging mount shows the root of an image's filesystem.
    while (*mounts && volume->fs_type && str_eq((*mounts)->root, "/"))
        mounts++;
    return *mounts != NULL;
}

// Whoever asks after this long gets the last results, and does not wait for a hung disk.
enum { HUNG_AFTER_MS = 1000 };

struct inline_check {
    struct job job;
    struct volumes *volumes;
    int64_t began_ms;
    struct list waiters;
    struct arena arena;
    struct list candidates;
};

struct candidate {
    const struct store *store;
    struct record record;
    bool is_abandoned;
    struct list_link link;
};

static void check_run(struct job *job)
{
    const struct inline_check *check = CONTAINER_OF(job, struct inline_check, job);
    LIST_FOREACH (struct candidate, each, &check->candidates) {
        auto_free char *pod_dir =
            xprintf("%s/%s", check->volumes->pods_dir, each->record.owner.uid);
        each->is_abandoned = access(pod_dir, F_OK) < 0 && errno == ENOENT &&
                             !may_be_published(each->store, &each->record);
    }
}

static void check_done(struct job *job)
{
    auto_free struct inline_check *check = CONTAINER_OF(job, struct inline_check, job);
    LIST_FOREACH (struct candidate, each, &check->candidates) {
        struct item *item = item_find(check->volumes, ITEM_VOLUME, each->record.id);
        if (item && record_compare_age(item->record, &each->record) == 0)
            item->is_abandoned = each->is_abandoned;
    }
    arena_free(&check->arena);
    check->volumes->inline_check = NULL;
    waiters_answer(&check->waiters);
}

int64_t inline_volumes_checking_ms(const struct volumes *volumes)
{
    return volumes->inline_check ? clock_steady_ms() - volumes->inline_check->began_ms : 0;
}

void inline_volumes_check(struct volumes *volumes, void (*done)(void *context), void *context)
{
    if (inline_volumes_checking_ms(volumes) > HUNG_AFTER_MS) {
        done(context);
        return;
    }
    // One check serves all, so that a hung one takes one worker and no more.
    if (volumes->inline_check) {
        waiters_add(&volumes->inline_check->waiters, done, context);
        return;
    }
    struct inline_check *check = volumes->inline_check = xmalloc(sizeof *check);
    *check = (struct inline_check){.job = {.run = check_run, .done = check_done},
                                   .volumes = volumes,
                                   .began_ms = clock_steady_ms()};
    waiters_add(&check->waiters, done, context);
    MAP_FOREACH (const struct item, item, &volumes->items[ITEM_VOLUME]) {
        if (!item->record->ephemeral || !volumes->pods_dir || str_empty(item->record->owner.uid))
            continue;
        struct candidate *each = ARENA_NEW(&check->arena, struct candidate);
        each->store = &item->pool->store;
        each->record = record_copy(&check->arena, item->record);
        list_append(&check->candidates, &each->link);
    }
    if (check->candidates.first)
        jobs_submit(volumes->jobs, JOB_SHORT, &check->job);
    else
        check_done(&check->job);
}

bool volume_inline_is_abandoned(const struct volumes *volumes, const struct record *record)
{
    return item_find(volumes, ITEM_VOLUME, record->id)->is_abandoned &&
           !is_being_mounted(volumes, record);
}
