#include "volume/pool_place.h"

#include <fcntl.h>
#include <libgen.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "base/str.h"
#include "host/mount/filesystem.h"
#include "host/mount/mount.h"
#include "store/record_file.h"
#include "store/roster_files.h"
#include "volume/backend/backend.h"

static int refuse_unplugged(const struct mount_entry *mount, struct err *err)
{
    return err_set(err, -ENOMEDIUM, "the disk %s of %s is gone; plug it in, and mount it",
                   mount->source, mount->path);
}

static int refuse_stopped(const char *path, struct err *err)
{
    return err_set(err, -ENOMEDIUM,
                   "the filesystem of %s has stopped after an error; see `dmesg`, then stop the "
                   "pool's pods, and mount the disk anew",
                   path);
}

// The mount of an unplugged disk can never work again, and keeps the disk from being mounted there
// when it returns.
static int check_disk(const struct pool_place *place, const char *path, struct arena *arena,
                      struct err *err)
{
    struct mount_table table;
    if (mount_table_read(arena, &table, err) < 0)
        return err_code(err);
    const struct mount_entry *mount = mount_table_above(&table, path);
    if (!mount || mount->device == place->default_device || str_eq(mount->path, "/"))
        return 0;
    // Touching an automount whose disk is missing would hang for minutes.
    const char *missing =
        str_eq(mount->type, "autofs") ? fstab_missing_device(arena, mount->path) : NULL;
    if (missing)
        return err_set(err, -ENOMEDIUM, "the disk %s of %s is missing; plug it in", missing,
                       mount->path);
    if (!filesystem_has_lost_disk(mount))
        return filesystem_has_stopped(mount->path) ? refuse_stopped(mount->path, err) : 0;
    if (place->may_detach && mount_detach(mount->path, mount->id, err) > 0)
        log_warn("detached %s, whose disk is gone", mount->path);
    return refuse_unplugged(mount, err);
}

static bool holds(struct arena *arena, const char *directory, const char *name)
{
    return access(str_join(arena, directory, "/", name, NULL), F_OK) == 0;
}

// Of two pools that overlap, the one that has been in use stays, and otherwise the outer one.
static int check_neighbours(const struct pool_place *place, const char *path, struct err *err)
{
    bool is_known = place->identity.must_exist;
    for (const struct neighbour *other = place->neighbours; other->name; other++) {
        bool is_inside = path_is_within(path, other->path) && (other->is_known || !is_known);
        if (is_inside || (path_is_within(other->path, path) && other->is_known && !is_known))
            return err_set(err, -EINVAL, "it %s pool %s, at %s; give it a path of its own",
                           is_inside ? "lies inside" : "holds", other->name, other->path);
    }
    return 0;
}

// This finds what the paths cannot tell: a link, or a pool of another node.
static int check_parents(const char *path, struct arena *arena, struct err *err)
{
    for (const char *above = path; !str_eq(above, "/");) {
        above = dirname(arena_strdup(arena, above));
        if ((holds(arena, above, STORE_IDENTITY_FILE) && holds(arena, above, "volumes")) ||
            (holds(arena, above, POOL_FILE) && holds(arena, above, POOL_MOUNT_POINT)))
            return err_set(err, -EINVAL,
                           "it lies inside the pool at %s; give it a path of its own, or if that "
                           "pool is no longer wanted, delete its " STORE_IDENTITY_FILE
                           " and all else of it",
                           above);
    }
    return 0;
}

// A bind mount can lead a new name to another pool, whose lock it must not take.
static int check_identity(const struct pool_place *place, struct arena *arena, struct err *err)
{
    struct json *identity;
    if (document_read(AT_FDCWD, str_join(arena, place->store_path, "/" STORE_IDENTITY_FILE, NULL),
                      arena, &identity, err) < 0)
        return 0;
    const char *id = json_get_string(identity, "id");
    for (const struct neighbour *other = place->neighbours; other->name; other++)
        if (*other->id && str_eq(other->id, id))
            return err_set(
                err, -EINVAL,
                "pool %s is there, whose path is %s; give each pool a directory of its own",
                other->name, other->path);
    return 0;
}

const char *pool_place_mount_point(const struct pool_place *place, struct arena *arena)
{
    struct mount_table table;
    if (mount_table_read(arena, &table, &(struct err){0}) < 0)
        return NULL;
    const struct mount_entry *mount =
        mount_table_above(&table, path_resolve_existing(arena, place->settings->path));
    return mount ? mount->path : NULL;
}

// A pool that was copied to a disk of its own is often left beneath that disk's mount point.
static int check_not_beneath(const struct pool_place *place, struct arena *arena, struct err *err)
{
    const char *last = place->last_mount_point, *now = pool_place_mount_point(place, arena);
    if (!last || !now || path_is_within(now, last) ||
        !path_is_within(path_resolve_existing(arena, place->settings->path), last))
        return 0;
    return err_set(err, -ENOMEDIUM,
                   "%s is not mounted, and the pool beneath it may be an old copy; mount the disk, "
                   "or to use that copy, forget the pool",
                   last);
}

static int check_path(const struct pool_place *place, struct arena *arena, struct err *err)
{
    const char *path = place->settings->path;
    if (check_neighbours(place, path, err) < 0 || check_disk(place, path, arena, err) < 0)
        return err_code(err);
    const char *real_path = path_resolve_existing(arena, path);
    if (check_neighbours(place, real_path, err) < 0 || check_disk(place, real_path, arena, err) < 0)
        return err_code(err);
    const char *missing = fstab_missing_mount(arena, path);
    if (missing)
        return err_set(err, -ENOMEDIUM, "/etc/fstab lists %s, which is not mounted; mount it",
                       missing);
    bool is_in_file = place->settings->file_bytes > 0;
    if (holds(arena, path, is_in_file ? POOL_FILE : STORE_IDENTITY_FILE))
        return check_not_beneath(place, arena, err);
    if (holds(arena, path, is_in_file ? STORE_IDENTITY_FILE : POOL_FILE))
        return err_set(err, -EINVAL, "%s",
                       is_in_file ? "it is a directory, and cannot become a file; remove its `size`"
                                  : "it is in a file; give it its `size` again");
    return place->identity.must_exist ? 0 : check_parents(real_path, arena, err);
}

int pool_place_open(const struct pool_place *place, struct store *ret, struct err *err)
{
    auto_arena struct arena arena = {0};
    const struct config_pool *settings = place->settings;
    if (check_path(place, &arena, err) < 0 ||
        (settings->file_bytes &&
         pool_file_mount(settings, &place->host, &place->identity, err) < 0))
        return err_code(err);
    int r = *place->identity.id ? 0 : check_identity(place, &arena, err);
    if (r == 0)
        r = store_open_pool(place->store_path, &place->identity, backend_find_type, ret, err);
    if (r < 0 && settings->file_bytes)
        pool_file_unmount(settings);
    return r;
}

int pool_place_check(const struct pool_place *place, const struct store *store, struct err *err)
{
    auto_arena struct arena arena = {0};
    struct mount_table table;
    struct stat root;
    struct err ignored;
    const char *path = place->settings->path;
    // A lack of descriptors or memory says nothing about the disk.
    if (mount_table_read(&arena, &table, &ignored) < 0)
        return 0;
    const struct mount_entry *mount = mount_table_above(&table, path);
    if (mount && str_eq(mount->type, "autofs"))
        return err_set(err, -ENOMEDIUM, "%s has been unmounted; mount it", mount->path);
    mount = mount_table_above(&table, path_resolve_existing(&arena, path));
    if (mount && mount->device != place->default_device && filesystem_has_lost_disk(mount))
        return refuse_unplugged(mount, err);
    if (filesystem_has_stopped(path) || filesystem_has_stopped(place->store_path) ||
        fstat(store->root_fd, &root) < 0)
        return refuse_stopped(place->store_path, err);
    if (file_has_moved(place->store_path, &root))
        return err_set(err, -ENOMEDIUM, "the pool is not there; mount its disk");
    return 0;
}
