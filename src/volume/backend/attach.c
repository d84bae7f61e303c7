#include "volume/backend/attach.h"

#include <libgen.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "base/str.h"
#include "host/block/mkfs.h"
#include "host/mount/mount.h"
#include "volume/backend/image_file.h"

// A volume that cannot grow still serves its pod, and its condition says so.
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

#define OTHER_OPTIONS "it is mounted at %s with other options; stop its pods to change them"

// The mount table rewrites a filesystem's own options, so they are noted as they were asked for.
static const char *options_note(struct operation *operation)
{
    return arena_printf(&operation->arena, "%s/options-%s", operation->volumes->options.runtime_dir,
                        operation->locks[LOCK_SUBJECT].id);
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

static int stage_filesystem(struct operation *operation, const struct loop_device *device,
                            const struct mount_spec *spec, const struct mount_options *options,
                            struct err *err)
{
    const char *path = spec->staging_path;
    struct mount_table table;
    int r = mount_table_read(&operation->arena, &table, err);
    if (r < 0)
        return r;
    const struct mount_entry *there = mount_table_at(&table, path);
    if (there && there->device != device->number)
        return err_set(err, -EEXIST, "something else is mounted at %s", path);
    // A further pod may start after the PV's options have changed.
    if (there && !spec->target_path && !is_staged_with(operation, options))
        return err_set(err, -EEXIST, OTHER_OPTIONS, path);
    if (!there) {
        if (!spec->inline_attributes)
            note_options(operation, options->data);
        // Flags such as ro and noexec are a matter for each pod's own mount.
        const struct mount_options of_filesystem = {0, options->data};
        if (dir_make_all(path, 0750, err) < 0)
            return err_code(err);
        r = mount_filesystem(device->path, operation->record.fs_type, path, &of_filesystem, err);
        operation->found_unmountable = r < 0;
        if (r < 0)
            return r;
    }
    fill_image(operation, device->path, path);
    return 0;
}

int attach_stage(struct operation *operation, int data_fd, const struct mount_spec *spec,
                 const struct mount_options *options, struct err *err)
{
    const struct record *volume = &operation->record;
    if (volume->type == VOLUME_DIRECTORY)
        return 0;
    auto_loop_device struct loop_device device = LOOP_DEVICE_NONE;
    int r = loop_device_attach(data_fd, volume->block ? 0 : LOOP_DEVICE_AUTO_DETACH, &device, err);
    if (r < 0)
        return r;
    return volume->block ? 0 : stage_filesystem(operation, &device, spec, options, err);
}

int attach_unstage(struct operation *operation, const char *path, struct err *err)
{
    const struct record *volume = &operation->record;
    if (!volume->fs_type)
        return mount_undo(path, err);
    // The loop device goes with its last mount. Finding it notes one that an older release
    // attached.
    struct err ignored;
    struct loop_device device = LOOP_DEVICE_NONE;
    auto_close int data_fd = store_open_data(&operation->pool->store, volume, O_PATH, &ignored);
    if (data_fd >= 0)
        loop_device_find(data_fd, false, &device, &ignored);
    loop_device_close(&device);
    int r = mount_undo(path, err);
    if (r == 0)
        unlink(options_note(operation));
    return r;
}

// Returns a descriptor of the folder or device node that pods get.
static int open_source(const struct record *volume, int data_fd, const char *staging_path,
                       bool read_only, struct err *err)
{
    if (volume->type == VOLUME_DIRECTORY)
        return dir_open(data_fd, ".", err);
    if (!volume->block)
        return image_open_content(staging_path, err);
    struct loop_device device = LOOP_DEVICE_NONE;
    int r = loop_device_attach(data_fd, read_only ? LOOP_DEVICE_READ_ONLY : 0, &device, err);
    return r < 0 ? r : device.fd;
}

static int make_target(const char *path, bool block, struct err *err)
{
    auto_free char *copy = xstrdup(path);
    int r = dir_make_all(dirname(copy), 0750, err);
    if (r == 0 && (block ? mknod(path, S_IFREG | 0600, 0) : mkdir(path, 0750)) < 0 &&
        errno != EEXIST)
        return err_sys(err, "make %s", path);
    return r;
}

static int check_no_other_target(const struct record *volume, int data_fd, int source_fd,
                                 const struct mount_table *table, struct arena *arena,
                                 struct err *err)
{
    const struct mount_entry **others;
    int r = volume->block ? image_find_mounts(data_fd, true, arena, &others, err)
                          : mount_table_binds_of(table, source_fd, arena, &others, err);
    if (r == 0 && *others)
        return err_set(err, -EBUSY, "it is for one pod at a time, and is mounted at %s",
                       (*others)->path);
    return r;
}

// A store whose disk has gone read-only shows so in every mount, whatever was asked for.
static bool same_mode(const struct mount_table *table, const struct mount_entry *there,
                      int source_fd, bool read_only)
{
    const struct mount_entry *source = mount_table_holding(table, source_fd);
    return there->read_only == read_only || (source && source->read_only);
}

static bool same_flags(const struct mount_table *table, const struct mount_entry *there,
                       int source_fd, unsigned long flags)
{
    const struct mount_entry *source = mount_table_holding(table, source_fd);
    return !source || mount_flags_fit(mount_flags_parse(there->options), flags,
                                      mount_flags_parse(source->options));
}

int attach_publish(const struct record *volume, int data_fd, const struct mount_spec *spec,
                   const struct mount_options *options, struct err *err)
{
    auto_arena struct arena arena = {0};
    const char *target = spec->target_path;
    bool read_only = spec->read_only || options->flags & MS_RDONLY;
    auto_close int source_fd = open_source(volume, data_fd, spec->staging_path, read_only, err);
    struct mount_table table;
    int r = source_fd < 0 ? source_fd : mount_table_read(&arena, &table, err);
    if (r < 0)
        return r;

    const struct mount_entry *there = mount_table_at(&table, target);
    if (there) {
        r = mount_shows(target, source_fd, err);
        if (r == 0 || (r > 0 && !same_mode(&table, there, source_fd, read_only)))
            return err_set(err, -EEXIST, "%s holds another volume, or this one in another mode",
                           target);
        if (r > 0 && !volume->block && !same_flags(&table, there, source_fd, options->flags))
            return err_set(err, -EEXIST, OTHER_OPTIONS, target);
        return r < 0 ? r : 0;
    }
    if (spec->single_target)
        r = check_no_other_target(volume, data_fd, source_fd, &table, &arena, err);
    if (r == 0)
        r = make_target(target, volume->block, err);
    if (r < 0)
        return r;
    unsigned long flags = volume->block ? 0 : options->flags | MS_NOSUID | MS_NODEV;
    r = mount_bind(source_fd, target, flags | (read_only ? MS_RDONLY : 0), err);
    if (r < 0 && !volume->block)
        rmdir(target);
    return r;
}

int attach_undo_target(const char *path, struct err *err)
{
    int r = mount_undo(path, err);
    struct stat status;
    if (r < 0 || lstat(path, &status) < 0)
        return r;
    // Only what publishing makes: an empty folder or an empty file.
    bool placeholder = S_ISREG(status.st_mode) && status.st_size == 0;
    if ((placeholder ? unlink(path) : rmdir(path)) < 0 && errno != ENOENT)
        return err_sys(err, "remove %s", path);
    return 0;
}

int attach_find_mounts(const struct record *volume, int data_fd, struct arena *arena,
                       const struct mount_entry ***ret, struct err *err)
{
    if (volume->type == VOLUME_IMAGE)
        return image_find_mounts(data_fd, volume->block, arena, ret, err);
    struct mount_table table;
    int r = mount_table_read(arena, &table, err);
    return r < 0 ? r : mount_table_binds_of(&table, data_fd, arena, ret, err);
}
