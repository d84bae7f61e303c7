#include "volume/backend/attach.h"

#include <libgen.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "host/mount/mount.h"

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
    int r = volume->block ? backend_of(volume)->find_mounts(data_fd, arena, &others, err)
                          : mount_table_binds_of(table, source_fd, arena, &others, err);
    if (r == 0 && *others)
        return err_set(err, -EBUSY, "it is for one pod at a time, and is mounted at %s",
                       (*others)->path);
    return r;
}

// A store whose disk has gone read-only shows so in every mount, whatever was asked for.
static bool same_mode(const struct record *volume, const struct mount_table *table,
                      const struct mount_entry *there, int source_fd, bool read_only)
{
    const struct mount_entry *source = mount_table_holding(table, source_fd);
    return there->mount_read_only == read_only || (!volume->fs_type && source && source->read_only);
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
    auto_close int source_fd =
        backend_of(volume)->open_for_pod(data_fd, spec->staging_path, read_only, err);
    struct mount_table table;
    int r = source_fd < 0 ? source_fd : mount_table_read(&arena, &table, err);
    if (r < 0)
        return r;

    const struct mount_entry *there;
    if (mount_table_visible_at(&table, target, &there, err) < 0)
        return err_code(err);
    if (there) {
        r = mount_shows(target, source_fd, err);
        if (r == 0 || (r > 0 && !same_mode(volume, &table, there, source_fd, read_only)))
            return err_set(err, -EEXIST, "%s holds another volume, or this one in another mode",
                           target);
        if (r > 0 && !volume->block && !same_flags(&table, there, source_fd, options->flags))
            return err_set(err, -EEXIST, ATTACH_OTHER_OPTIONS, target);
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
    return r < 0 ? r : 1;
}

int attach_undo_target(const char *path, struct err *err)
{
    int r = mount_undo(path, err);
    struct stat status;
    if (r < 0 || lstat(path, &status) < 0)
        return r;
    // Only what publishing makes: an empty directory or an empty file.
    bool placeholder = S_ISREG(status.st_mode) && status.st_size == 0;
    if ((placeholder ? unlink(path) : rmdir(path)) < 0 && errno != ENOENT)
        return err_sys(err, "remove %s", path);
    return 0;
}
