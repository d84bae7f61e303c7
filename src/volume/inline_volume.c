#include "volume/inline_volume.h"

#include <unistd.h>

#include "base/file.h"
#include "base/str.h"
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

// The kubelet may keep its pods in another folder than Orlop was told.
static bool may_be_published(const struct volumes *volumes, const struct record *volume)
{
    auto_arena struct arena arena = {0};
    struct err err;
    const struct mount_entry **mounts;
    auto_close int data_fd = store_open_data(&volumes->pool.store, volume, O_PATH, &err);
    if (data_fd < 0)
        return data_fd != -EUCLEAN;
    if (backend_of(volume)->find_mounts(data_fd, &arena, &mounts, &err) < 0)
        return true;
    // Only the staging mount shows the root of an image's filesystem.
    while (*mounts && volume->fs_type && str_eq((*mounts)->root, "/"))
        mounts++;
    return *mounts != NULL;
}

bool volume_inline_is_abandoned(const struct volumes *volumes, const struct record *record)
{
    if (!record->ephemeral || !volumes->pods_dir || str_empty(record->owner.uid))
        return false;
    auto_free char *pod_dir = xprintf("%s/%s", volumes->pods_dir, record->owner.uid);
    return access(pod_dir, F_OK) < 0 && errno == ENOENT && !is_being_mounted(volumes, record) &&
           !may_be_published(volumes, record);
}
