#include "tasks/unmount.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/names.h"
#include "base/str.h"
#include "host/block/loop_device.h"
#include "host/mount/mount.h"
#include "host/mount/mount_table.h"
#include "host/proc_fd.h"
#include "net/unix_socket.h"
#include "store/roster_files.h"
#include "store/store.h"

// One reading of the mount table. Paths have no symbolic links, like those in the table.
struct search {
    struct arena arena;
    int store_fd;
    const char *store_path, *kubelet_dir;
    struct mount_table table;
    bool *shows_volume; // for each entry of the table
};

// A kubelet would have volumes mounted again, and would restart containers on the empty mount
// points of the others. Every kubelet serves this socket.
static int require_no_kubelet(const char *kubelet_dir, struct err *err)
{
    auto_free char *path = xprintf("%s/pod-resources/kubelet.sock", kubelet_dir);
    auto_close int fd = unix_socket_connect(path, err);
    if (fd == -ENOENT || fd == -ECONNREFUSED)
        return 0;
    if (fd < 0)
        return fd;
    return err_set(err, -EBUSY,
                   "a kubelet is running in %s, and would mount the volumes again; stop it first, "
                   "as with `systemctl stop microshift`, `k3s`, `k0sworker` or `kubelet`",
                   kubelet_dir);
}

static void mark(struct search *search, const struct mount_entry **mounts)
{
    for (; *mounts; mounts++)
        search->shows_volume[*mounts - search->table.entries] = true;
}

// A mount of the whole store, or of a directory above it, is the administrator's, unless the
// kubelet has made it for a pod's hostPath.
static int mark_if_shows_store(struct search *search, const struct mount_entry *mount,
                               const char *store_root, struct err *err)
{
    const char *rest = store_root + (str_eq(mount->root, "/") ? 0 : strlen(mount->root));
    const char *seen_at =
        str_eq(mount->path, "/") ? rest : str_join(&search->arena, mount->path, rest, NULL);
    if (!path_is_within(seen_at, search->kubelet_dir))
        return 0;
    if (!path_is_within(mount->path, str_join(&search->arena, search->kubelet_dir, "/pods", NULL)))
        return err_set(err, -EEXIST,
                       "the store shows at %s, inside the kubelet's directory; unmount it there, "
                       "or stop Orlop and move the store elsewhere",
                       seen_at);
    search->shows_volume[mount - search->table.entries] = true;
    return 0;
}

// Directory volumes, and the subPaths in them.
static int mark_binds(struct search *search, struct err *err)
{
    const struct mount_entry *holder = mount_table_holding(&search->table, search->store_fd);
    if (!holder || !path_is_within(search->store_path, holder->path))
        return err_set(err, -ESTALE, "the filesystem of %s is not in the mount table",
                       search->store_path);
    const char *store_root = mount_entry_inner_path(&search->arena, holder, search->store_path);
    for (const struct mount_entry **each =
             mount_table_on_device(&search->table, holder->device, &search->arena);
         *each; each++) {
        if (!path_is_within(store_root, (*each)->root))
            search->shows_volume[*each - search->table.entries] =
                path_is_within((*each)->root, store_root) &&
                !path_is_within((*each)->path, search->store_path);
        else if (mark_if_shows_store(search, *each, store_root, err) < 0)
            return err_code(err);
    }
    return 0;
}

// The mounts of an image's filesystem, and those of its device node.
static int mark_image(struct search *search, const char *path, struct err *err)
{
    struct stat status;
    auto_close int fd = openat(search->store_fd, path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 && (errno == ENOENT || errno == ENOTDIR))
        return 0;
    if (fd < 0 || fstat(fd, &status) < 0)
        return err_sys(err, "look at %s/%s", search->store_path, path);
    for (int read_only = 0; S_ISREG(status.st_mode) && read_only <= 1; read_only++) {
        auto_loop_device struct loop_device device = LOOP_DEVICE_NONE;
        const struct mount_entry **nodes;
        int r = loop_device_find(fd, read_only, &device, err);
        if (r == 0)
            continue;
        if (r < 0 ||
            mount_table_binds_of(&search->table, device.fd, &search->arena, &nodes, err) < 0)
            return err_code(err);
        mark(search, nodes);
        mark(search, mount_table_on_device(&search->table, device.number, &search->arena));
    }
    return 0;
}

static int mark_store(struct search *search, struct err *err)
{
    struct arena *arena = &search->arena;
    const char *volumes = store_directory_name(ITEM_VOLUME), **ids;
    if (dir_list(search->store_fd, volumes, arena, &ids, err) < 0)
        return err_wrap(err, "%s is no readable store; mount the data disk, or give --state-dir",
                        search->store_path);
    int r = mark_binds(search, err);
    for (; r == 0 && *ids; ids++)
        r = mark_image(search, str_join(arena, volumes, "/", *ids, "/" ITEM_DATA, NULL), err);
    return r;
}

// The mounts of a pool that is absent are not found here, and so are left to require_none_left.
static int mark_pool(const struct search *search, const char *name, struct err *err)
{
    struct search own = *search;
    struct json *roster;
    own.arena = (struct arena){0};
    int r = roster_file_read(search->store_fd, name, &own.arena, &roster, err);
    const char *path = r < 0 ? NULL : json_get_string(roster, "path");
    auto_close int fd = own.store_fd =
        path ? open(pool_store_path(&own.arena, path, json_get_bool(roster, "file")),
                    O_RDONLY | O_DIRECTORY | O_CLOEXEC)
             : -1;
    own.store_path = fd >= 0 && faccessat(fd, STORE_IDENTITY_FILE, F_OK, 0) == 0
                         ? proc_fd_path(&own.arena, fd)
                         : NULL;
    r = own.store_path ? mark_store(&own, err) : 0;
    arena_free(&own.arena);
    return r;
}

static int find_mounts(struct search *search, struct err *err)
{
    struct arena *arena = &search->arena;
    const char **pools;
    if (mount_table_read(arena, &search->table, err) < 0)
        return err_code(err);
    search->shows_volume = arena_alloc(arena, search->table.count * sizeof *search->shows_volume);
    if (mark_store(search, err) < 0 || roster_files_list(search->store_fd, arena, &pools, err) < 0)
        return err_code(err);
    for (; *pools; pools++)
        if (mark_pool(search, *pools, err) < 0)
            return err_wrap(err, "pool %s", *pools);
    return 0;
}

// The kubelet notes a volume's driver beside its mount point.
static bool is_of_orlops_driver(struct arena *arena, const struct mount_entry *mount)
{
    auto_buf struct buf note = {0};
    struct err ignored;
    int length = (int)(strrchr(mount->path, '/') - mount->path);
    return file_read(AT_FDCWD, arena_printf(arena, "%.*s/vol_data.json", length, mount->path),
                     1 << 16, &note, &ignored) == 0 &&
           str_eq(json_get_string(json_parse_or_null(arena, buf_text(&note)), "driverName"),
                  HOSTPATH_DRIVER);
}

static int require_none_left(struct search *search, struct err *err)
{
    for (size_t i = 0; i < search->table.count; i++) {
        const struct mount_entry *mount = &search->table.entries[i];
        if (search->shows_volume[i])
            return err_set(err, -EBUSY,
                           "a volume is still mounted at %s, beneath another mount; unmount that "
                           "one (see `findmnt`), and run this again",
                           mount->path);
        if (path_is_within(mount->path, search->kubelet_dir) &&
            is_of_orlops_driver(&search->arena, mount))
            return err_set(err, -EBUSY,
                           "the volume at %s is not in the store %s; name its store with "
                           "--state-dir, or unmount it with `umount`",
                           mount->path, search->store_path);
    }
    return 0;
}

// Returns how many it has unmounted. One unmount can take others along, or uncover one.
static int unmount_round(struct search *search, struct arena *arena, struct json *unmounted,
                         struct err *err)
{
    int count = 0;
    if (find_mounts(search, err) < 0)
        return err_code(err);
    for (size_t i = search->table.count; i-- > 0;) {
        const struct mount_entry *mount = &search->table.entries[i];
        int r = search->shows_volume[i] ? mount_detach(mount->path, mount->id, err) : 0;
        if (r < 0)
            return r;
        if (r > 0)
            json_append(unmounted, json_build(arena, "%s", mount->path));
        count += r;
    }
    return count > 0 ? count : require_none_left(search, err);
}

int unmount_all_volumes(const char *state_dir, const char *kubelet_dir, struct arena *arena,
                        struct json *unmounted, struct err *err)
{
    auto_close int store_fd = open(state_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    const char *store_path = store_fd < 0 ? NULL : proc_fd_path(arena, store_fd);
    if (!store_path)
        return err_set(err, -ENOMEDIUM, "open the store %s: %s; %s", state_dir, strerror(errno),
                       errno == EACCES ? "run this as root"
                                       : "mount the data disk, or give --state-dir");
    auto_free char *real_kubelet_dir = realpath(kubelet_dir, NULL);
    for (;;) {
        struct search search = {.store_fd = store_fd,
                                .store_path = store_path,
                                .kubelet_dir = str_or(real_kubelet_dir, kubelet_dir)};
        int r = require_no_kubelet(kubelet_dir, err);
        if (r == 0)
            r = unmount_round(&search, arena, unmounted, err);
        arena_free(&search.arena);
        if (r <= 0)
            return r;
    }
}
