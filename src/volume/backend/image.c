// The back end of image volumes: a preallocated file that holds a filesystem of its own. Staging
// mounts that through a loop device, and pods get one directory of it.
#include <stdio.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "base/str.h"
#include "codec/quantity.h"
#include "host/block/mkfs.h"
#include "host/block/superblock.h"
#include "host/mount/filesystem.h"
#include "host/mount/mount.h"
#include "tree/inode.h"
#include "volume/backend/attach.h"
#include "volume/backend/image_file.h"
#include "volume/backend/image_labels.h"
#include "volume/backend/size.h"
#include "volume/stale_mounts.h"

// Pods get this directory of the filesystem, and so never see lost+found.
#define PODS_DIR "data"
#define PODS_DIR_DRAFT PODS_DIR ".new"
#define LOST_AND_FOUND "lost+found"

// A repair may have moved the pods' directory. An empty one in its place would hide that.
static int require_unused(int root_fd, const char *path, struct err *err)
{
    auto_arena struct arena arena = {0};
    const char **names, **rescued;
    if (dir_list(root_fd, ".", &arena, &names, err) < 0)
        return err_code(err);
    for (; *names; names++) {
        bool unused = str_eq(*names, PODS_DIR_DRAFT);
        if (str_eq(*names, LOST_AND_FOUND)) {
            if (dir_list(root_fd, *names, &arena, &rescued, err) < 0)
                return err_code(err);
            unused = !*rescued;
        }
        if (!unused)
            return err_set(err, -EUCLEAN,
                           "its filesystem has been used, but the pods' directory is gone; look in "
                           "%s/%s, and move the files back to %s/" PODS_DIR,
                           path, *names, path);
    }
    return 0;
}

// Opens PODS_DIR of the filesystem mounted at `path`, making it the first time. -EUCLEAN if it is
// missing from a filesystem that holds anything else.
static int open_pods_dir(const char *path, struct err *err)
{
    auto_close int root_fd = dir_open(AT_FDCWD, path, err);
    if (root_fd < 0)
        return root_fd;
    int fd = dir_open(root_fd, PODS_DIR, err);
    if (fd != -ENOENT)
        return fd;
    if (require_unused(root_fd, path, err) < 0)
        return err_code(err);
    // It is made under another name and renamed, so that a power cut cannot leave it with the wrong
    // mode.
    const char *draft = PODS_DIR_DRAFT;
    if ((mkdirat(root_fd, draft, 0700) < 0 && errno != EEXIST) ||
        fchmodat(root_fd, draft, 0777, 0) < 0 || renameat(root_fd, draft, root_fd, PODS_DIR) < 0 ||
        fsync(root_fd) < 0)
        return err_sys(err, "make the pods' directory in %s", path);
    return dir_open(root_fd, PODS_DIR, err);
}

static const char *describe(const struct record *record)
{
    return str_eq(record->fs_type, "xfs") ? "an xfs image" : "an ext4 image";
}

static int64_t allocation_for(const struct record *volume, int64_t bytes)
{
    return mkfs_image_bytes(volume->fs_type, bytes);
}

// An older release wrote no `image_bytes`, and rounded the size up to whole blocks and to the
// smallest filesystem. The claim that the item was made for must still be large enough.
static bool holds_larger_copy(int64_t bytes, const struct record *source)
{
    int64_t least = record_most_bytes(source);
    return !source->image_bytes && (size_round_up(bytes, DISK_BLOCK_BYTES) >= least ||
                                    mkfs_minimum_bytes(source->fs_type) >= least);
}

// The superblock tells the rest. `image_bytes` cannot be trusted here, since an older release keeps
// that member when its rollback makes a smaller file.
static int64_t least_file_bytes(const struct record *record)
{
    return record->kind == ITEM_VOLUME ? record->bytes : 0;
}

static const struct capture_method *capture_method(int source_fd, int target_fd)
{
    (void)source_fd, (void)target_fd;
    return &capture_filesystem_image;
}

static int find_mounts(int image_fd, struct arena *arena, const struct mount_entry ***ret,
                       struct err *err)
{
    struct mount_table table;
    auto_loop_device struct loop_device device = LOOP_DEVICE_NONE;
    int r = mount_table_read(arena, &table, err);
    if (r == 0)
        r = loop_device_find(image_fd, false, &device, err);
    if (r < 0)
        return r;
    *ret =
        r ? mount_table_on_device(&table, device.number, arena) : arena_alloc(arena, sizeof **ret);
    return 0;
}

// A filesystem that is not mounted for writing grows at its next mount.
static int grow(struct operation *operation, struct record *volume, int image_fd, struct err *err)
{
    auto_loop_device struct loop_device device = LOOP_DEVICE_NONE;
    const struct mount_entry **mounts;
    if (image_file_grow(operation, volume, image_fd, err) < 0)
        return err_code(err);
    int r = loop_device_find(image_fd, false, &device, err);
    if (r <= 0)
        return r;
    r = find_mounts(image_fd, &operation->arena, &mounts, err);
    if (r < 0 || mounts_skip_covered(&mounts, true, err) < 0)
        return err_code(err);
    if (!*mounts)
        return 0;
    r = mkfs_grow(volume->fs_type, device.path, (*mounts)->path, err);
    if (r == 0)
        volume->filesystem_bytes = volume->bytes;
    return r;
}

// Grows the filesystem to fill its image. If that fails, the volume still serves its pod, and its
// condition reports the fault.
static void fill_image(struct operation *operation, const char *device_path, const char *path)
{
    struct record grown = operation->record;
    struct err err;
    if (grown.filesystem_bytes >= grown.bytes)
        return;
    grown.filesystem_bytes = grown.bytes;
    if (mkfs_grow(grown.fs_type, device_path, path, &err) < 0 ||
        operation_update(operation, &grown, &err) < 0)
        log_warn("cannot grow the filesystem of volume %s: %s", grown.id, err.msg);
}

// The kernel shows a filesystem's options in the mount table in its own spelling. To compare them
// with a later request, they are noted in a file as they were asked for.
static const char *options_note(struct operation *operation)
{
    return arena_printf(&operation->arena, "%s/options-%s", operation->volumes->options.runtime_dir,
                        operation->subject.id);
}

static void note_options(struct operation *operation, const char *data)
{
    const char *note = options_note(operation);
    auto_close int fd = open(note, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (fd < 0 || file_write_all(fd, data, strlen(data)) < 0)
        unlink(note);
}

// An older release's mount has no note, and passes.
static bool is_staged_with(struct operation *operation, const struct mount_options *options)
{
    auto_buf struct buf noted = {0};
    struct err ignored;
    return file_read(AT_FDCWD, options_note(operation), 1 << 16, &noted, &ignored) < 0 ||
           str_eq(buf_text(&noted), options->data);
}

// The first that is a pod's, and not the staging mount; with `writable`, one without the flag ro.
static const struct mount_entry *find_pods_mount(const struct mount_entry **mounts, bool writable)
{
    while (*mounts && (str_eq((*mounts)->root, "/") || (writable && (*mounts)->mount_read_only)))
        mounts++;
    return *mounts;
}

// A container runtime clears the flag ro of a pod's mount, but not that of the filesystem. Pods
// that started before the PV got the option keep their writable volume.
static int make_read_only(const char *path, const struct mount_entry **mounts, struct err *err)
{
    // The pods' directory cannot be made afterwards.
    int pods_fd = open_pods_dir(path, err);
    if (pods_fd < 0)
        return pods_fd;
    close(pods_fd);
    if (*mounts && (*mounts)->filesystem_read_only)
        return 0;
    int r = find_pods_mount(mounts, true) ? -EBUSY : mount_set_read_only(path, true, err);
    if (r == -EBUSY)
        log_warn("the filesystem at %s stays writable despite the option ro, since an earlier pod "
                 "may write to it; stop all its pods and start them again",
                 path);
    return r == -EBUSY ? 0 : r;
}

// The kernel refuses this for a filesystem that errors have made read-only.
static int make_writable(struct operation *operation, const char *path, struct err *err)
{
    int r = mount_set_read_only(path, false, err);
    operation->found_unmountable |= r < 0;
    return r;
}

// Whether the filesystem is read-only for the option ro, and not after errors. An older release may
// have given it to a pod that expects to write.
static bool is_made_read_only(const struct mount_entry **mounts)
{
    if (find_pods_mount(mounts, true))
        return false;
    while (*mounts && !(str_eq((*mounts)->root, "/") && (*mounts)->mount_read_only))
        mounts++;
    return *mounts && (*mounts)->filesystem_read_only;
}

// Returns 1 if the mount is read-only, else 0.
static int mount_at_staging_path(struct operation *operation, const struct loop_device *device,
                                 const struct mount_spec *spec, const char *data, struct err *err)
{
    const char *path = spec->staging_path, *type = operation->record.fs_type;
    if (!spec->inline_attributes)
        note_options(operation, data);
    if (dir_make_all(path, 0750, err) < 0)
        return err_code(err);
    // Flags such as noexec are a matter for each pod's own mount.
    int r = mount_filesystem(device->path, type, path, &(struct mount_options){0, data}, err);
    // While an earlier read-only mount lingers somewhere, the kernel allows only that mode.
    struct err ignored;
    if (r == -EBUSY && mount_filesystem(device->path, type, path,
                                        &(struct mount_options){MS_RDONLY, data}, &ignored) == 0)
        r = 1;
    operation->found_unmountable = r < 0;
    return r;
}

// Not under a running pod. If the pods' directory cannot be had, publishing says why.
static void prepare_labels(struct operation *operation, const char *path,
                           const struct mount_entry **mounts)
{
    if (find_pods_mount(mounts, false))
        return;
    struct err ignored;
    auto_close int root_fd = dir_open(AT_FDCWD, path, &ignored);
    auto_close int pods_fd = open_pods_dir(path, &ignored);
    if (root_fd >= 0 && pods_fd >= 0)
        image_labels_prepare(operation, root_fd, pods_fd);
}

static int stage_filesystem(struct operation *operation, const struct loop_device *device,
                            const struct mount_spec *spec, const struct mount_options *options,
                            struct err *err)
{
    const char *path = spec->staging_path;
    struct mount_table table;
    const struct mount_entry *there, *at_target = NULL;
    if (mount_table_read(&operation->arena, &table, err) < 0 ||
        mount_table_visible_at(&table, path, &there, err) < 0 ||
        (spec->target_path &&
         mount_table_visible_at(&table, spec->target_path, &at_target, err) < 0))
        return err_code(err);
    // The kubelet keeps a volume staged while one pod follows another, even on a dead disk.
    if (there && there->device != device->number &&
        stale_mount_is_of(there, operation->subject.id) &&
        mount_detach(there->path, there->id, err) > 0)
        there = NULL;
    if (there && there->device != device->number)
        return err_set(err, -EEXIST, "something else is mounted at %s", path);
    // A further pod may start after the PV's options have changed.
    if (there && !spec->target_path && !is_staged_with(operation, options))
        return err_set(err, -EEXIST, ATTACH_OTHER_OPTIONS, path);
    int read_only = there ? there->mount_read_only
                          : mount_at_staging_path(operation, device, spec, options->data, err);
    if (read_only < 0)
        return read_only;

    // Each new pod's options decide whether the filesystem is read-only, unless that pod is about
    // to be refused.
    const struct mount_entry **mounts =
        mount_table_on_device(&table, device->number, &operation->arena);
    bool is_new_pod =
        spec->target_path && !at_target && !(spec->single_target && find_pods_mount(mounts, false));
    bool wants_read_only = is_new_pod ? (options->flags & MS_RDONLY) != 0 : read_only;
    if (read_only && !wants_read_only && make_writable(operation, path, err) < 0)
        return err_code(err);
    if (!read_only || !wants_read_only) {
        fill_image(operation, device->path, path);
        prepare_labels(operation, path, mounts);
    }
    return is_new_pod && wants_read_only ? make_read_only(path, mounts, err) : 0;
}

// Unless the spec has a target, -EEXIST if the filesystem is staged with other options.
static int stage(struct operation *operation, int image_fd, const struct mount_spec *spec,
                 const struct mount_options *options, struct err *err)
{
    auto_loop_device struct loop_device device = LOOP_DEVICE_NONE;
    int r = loop_device_attach(image_fd, LOOP_DEVICE_AUTO_DETACH, &device, err);
    return r < 0 ? r : stage_filesystem(operation, &device, spec, options, err);
}

static int unstage(struct operation *operation, const char *path, struct err *err)
{
    // The loop device goes with its last mount. If an older release attached it, finding it first
    // leaves the note by which its discard setting is restored.
    struct err ignored;
    struct loop_device device = LOOP_DEVICE_NONE;
    auto_close int image_fd =
        store_open_data(&operation->pool->store, &operation->record, O_PATH, &ignored);
    if (image_fd >= 0)
        loop_device_find(image_fd, false, &device, &ignored);
    loop_device_close(&device);
    int r = mount_undo(path, err);
    if (r == 0)
        unlink(options_note(operation));
    return r;
}

static int open_for_pod(int image_fd, const char *staging_path, bool read_only, struct err *err)
{
    (void)image_fd, (void)read_only;
    return open_pods_dir(staging_path, err);
}

static int measure_filesystem(struct measurement *measurement, const struct mount_entry **mounts,
                              struct err *err)
{
    const struct record *volume = &measurement->operation.record;
    struct volume_usage *usage = &measurement->usage;
    struct statvfs inside;
    if (filesystem_has_stopped((*mounts)->path)) {
        measurement->fault = FAULT_STOPPED;
        measurement_report(measurement,
                           "its filesystem has stopped after an error; see the kernel's log");
        return 0;
    }
    if (statvfs((*mounts)->path, &inside) < 0)
        return err_sys(err, "look at %s", (*mounts)->path);
    usage->total_bytes = (int64_t)(inside.f_blocks * inside.f_frsize);
    usage->used_bytes = (int64_t)((inside.f_blocks - inside.f_bfree) * inside.f_frsize);
    usage->available_bytes = (int64_t)(inside.f_bavail * inside.f_frsize);
    usage->total_inodes = (int64_t)inside.f_files;
    usage->used_inodes = (int64_t)(inside.f_files - inside.f_ffree);
    usage->available_inodes = (int64_t)inside.f_favail;
    measurement->found = true;

    bool has_errors = filesystem_has_errors((*mounts)->source);
    bool has_option_ro = is_made_read_only(mounts);
    while (*mounts && (*mounts)->read_only)
        mounts++;
    if (!*mounts && !has_option_ro) {
        measurement->fault = FAULT_READ_ONLY;
        measurement_report(measurement, "its filesystem has gone read-only; see the kernel's log");
    } else if (has_errors) {
        measurement->fault = FAULT_NEEDS_REPAIR;
        measurement_report(measurement, "its filesystem has met errors; see `orlop status`");
    } else if (*mounts && volume->filesystem_bytes < volume->bytes) {
        measurement->fault = FAULT_NOT_GROWN;
        measurement_report(measurement, "its filesystem could not be grown to %s; see Orlop's log",
                           quantity_human(volume->bytes).text);
    }
    return 0;
}

static int measure(struct measurement *measurement, int image_fd, struct err *err)
{
    struct volume_usage *usage = &measurement->usage;
    const struct mount_entry **mounts;
    if (image_file_find_measured(measurement, image_fd, &mounts, err) < 0 ||
        mounts_skip_covered(&mounts, false, err) < 0)
        return err_code(err);
    if (*mounts)
        return measure_filesystem(measurement, mounts, err);
    usage->available_bytes = usage->total_bytes - usage->used_bytes;
    return 0;
}

// Returns 1, or 0 if the filesystem is not mounted.
static int open_mounted(int image_fd, struct item_data *ret, struct err *err)
{
    auto_arena struct arena arena = {0};
    const struct mount_entry **mounts;
    if (find_mounts(image_fd, &arena, &mounts, err) < 0)
        return err_code(err);
    for (const struct mount_entry **mount = mounts; *mount; mount++)
        if (str_eq((*mount)->root, "/")) {
            ret->fd = dir_open(AT_FDCWD, str_join(&arena, (*mount)->path, "/" PODS_DIR, NULL), err);
            return ret->fd < 0 ? ret->fd : 1;
        }
    return *mounts ? err_set(err, -EBUSY, "only a part of it is mounted, at %s; try again",
                             (*mounts)->path)
                   : 0;
}

// The mount is attached nowhere, so it shows in no mount table and cannot outlive the daemon.
static int open_contents(const struct record *record, int image_fd, enum item_data_access access,
                         struct item_data *ret, struct err *err)
{
    int r = access == ITEM_DATA_READ_LIVE ? open_mounted(image_fd, ret, err) : 0;
    if (r != 0)
        return r < 0 ? r : 0;
    unsigned flags = access == ITEM_DATA_READ_UNTOUCHED ? LOOP_DEVICE_READ_ONLY : 0;
    if (loop_device_attach(image_fd, flags | LOOP_DEVICE_AUTO_DETACH, &ret->device, err) < 0)
        return err_code(err);
    ret->mount_fd =
        mount_detached(ret->device.path, record->fs_type, access != ITEM_DATA_WRITE, err);
    if (ret->mount_fd < 0)
        return ret->mount_fd;
    auto_free char *root = xprintf("%s/.", fd_path_of(ret->mount_fd).text);
    ret->fd = access == ITEM_DATA_WRITE ? open_pods_dir(root, err)
                                        : dir_open(ret->mount_fd, PODS_DIR, err);
    // If a repair has moved the directory away, the volume must not pass for an empty one.
    if (ret->fd == -ENOENT && access != ITEM_DATA_WRITE) {
        auto_close int root_fd = dir_open(AT_FDCWD, root, err);
        return root_fd < 0 ? root_fd : require_unused(root_fd, "its filesystem", err);
    }
    return ret->fd < 0 ? ret->fd : 0;
}

static bool is_blank(const struct record *volume, int image_fd)
{
    struct superblock superblock;
    return superblock_read(image_fd, volume->fs_type, &superblock) == 0 &&
           superblock.was_never_mounted;
}

const struct backend image_backend = {
    .type = {.name = "image", .is_file = true, .has_filesystem = true},
    .is_preallocated = true,
    .uses_loop_devices = true,
    .describe = describe,
    .size_unit = 1,
    .allocation_for = allocation_for,
    .holds_larger_copy = holds_larger_copy,
    .least_file_bytes = least_file_bytes,
    .begin_data = image_file_begin,
    .capture_method = capture_method,
    .finish_data = image_file_finish,
    .grow = grow,
    .stage = stage,
    .unstage = unstage,
    .open_for_pod = open_for_pod,
    .find_mounts = find_mounts,
    .measure = measure,
    .is_blank = is_blank,
    .open_contents = open_contents,
};
