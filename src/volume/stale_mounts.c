#include "volume/stale_mounts.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/str.h"
#include "host/block/loop_device.h"

// The ID of a path that starts with "/ID/data", if the store has that volume; else NULL.
static const char *volume_at(const struct store *store, const char *path, struct arena *arena,
                             struct stat *ret_data)
{
    const char *slash = path ? strchr(path + 1, '/') : NULL;
    if (!slash || !path_is_within(slash, "/" ITEM_DATA))
        return NULL;
    const char *id = arena_strndup(arena, path + 1, (size_t)(slash - path - 1));
    return fstatat(store->items_fd[ITEM_VOLUME], str_join(arena, id, "/" ITEM_DATA, NULL), ret_data,
                   AT_SYMLINK_NOFOLLOW) == 0
               ? id
               : NULL;
}

static bool is_in_use(const struct mount_table *table, const struct loop_device *device,
                      struct arena *arena)
{
    const struct mount_entry **nodes;
    return *mount_table_on_device(table, device->number, arena) ||
           mount_table_binds_of(table, device->fd, arena, &nodes, &(struct err){0}) < 0 || *nodes;
}

static bool is_among(const struct mount_entry *mount, const struct mount_entry *const *mounts)
{
    while (*mounts && *mounts != mount)
        mounts++;
    return *mounts != NULL;
}

static void add_id(const char **ids, const char *id)
{
    if (!strv_contains(ids, id))
        ids[strv_length(ids)] = id;
}

const char **stale_mounts_find(const struct store *store, struct arena *arena)
{
    struct mount_table table = {0};
    const struct mount_entry **live = NULL;
    const char **names = NULL;
    struct stat data;
    struct err ignored;
    bool is_readable =
        mount_table_read(arena, &table, &ignored) == 0 &&
        dir_list(AT_FDCWD, "/sys/block", arena, &names, &ignored) == 0 &&
        mount_table_binds_of(&table, store->items_fd[ITEM_VOLUME], arena, &live, &ignored) >= 0;
    const char **ids = arena_alloc(arena, (table.count + strv_length(names) + 1) * sizeof *ids);
    for (size_t i = 0; is_readable && i < table.count; i++)
        for (const char *at = table.entries[i].root; (at = strstr(at, "/volumes/")); at++) {
            const char *id = volume_at(store, at + strlen("/volumes"), arena, &data);
            if (id && !is_among(&table.entries[i], live))
                add_id(ids, id);
        }
    for (; is_readable && *names; names++) {
        auto_loop_device struct loop_device loop = LOOP_DEVICE_NONE;
        const char *file = str_after(*names, "loop") ? loop_device_file(arena, *names) : NULL;
        const char *id = volume_at(store, file, arena, &data);
        if (!id || !loop_device_open_if_stale(*names, &data, &loop))
            continue;
        if (is_in_use(&table, &loop, arena))
            add_id(ids, id);
        else
            loop_device_release(&loop);
    }
    return ids;
}

bool stale_mount_is_of(const struct mount_entry *mount, const char *volume_id)
{
    auto_arena struct arena arena = {0};
    return str_after(mount->source, "/dev/loop") &&
           str_eq(loop_device_file(&arena, mount->source + strlen("/dev/")),
                  str_join(&arena, "/", volume_id, "/" ITEM_DATA, NULL));
}
