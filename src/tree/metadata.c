#include "tree/metadata.h"

#include <fcntl.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/arena.h"
#include "base/buf.h"
#include "base/str.h"
#include "tree/labels.h"

enum { USUAL_VALUE = 256 };
enum { LARGEST_VALUE = 64 * 1024 }; // the kernel's limit, for the list of names too

bool metadata_is_copied(const char *name, bool drop_selinux_label)
{
    // trusted.SGI_ACL_* is XFS's duplicate of an ACL. An EVM signature covers the inode number, so
    // it would be invalid on a copy.
    if (str_after(name, "trusted.SGI_ACL_") || str_eq(name, "security.evm"))
        return false;
    return !drop_selinux_label || !str_eq(name, SELINUX_LABEL);
}

// Whether every filesystem knows this xattr's namespace. Others, such as btrfs.compression,
// system.nfs4_acl or macOS's com.apple.*, are copied only if the target accepts them.
static bool is_universal(const char *name)
{
    return str_after(name, "user.") || str_after(name, "trusted.") ||
           str_after(name, "security.") || str_after(name, "system.posix_acl_");
}

// The value, or with no name the list of names. Under SELinux every file has a short one, and room
// for the longest would cost a mapping here and a large allocation in the kernel.
static ssize_t read_attribute(const char *path, const char *name, struct buf *room)
{
    for (size_t size = USUAL_VALUE;; size = LARGEST_VALUE) {
        char *bytes = buf_reserve(room, size);
        ssize_t length = name ? getxattr(path, name, bytes, size) : listxattr(path, bytes, size);
        if (length >= 0 || errno != ERANGE || size == LARGEST_VALUE)
            return length;
    }
}

int metadata_read_attributes(int fd, bool drop_selinux_label, struct arena *arena,
                             struct attribute **ret, struct err *err)
{
    *ret = NULL;
    // Most files have no xattrs, and flistxattr on the descriptor saves the path lookup in /proc.
    if (flistxattr(fd, NULL, 0) == 0)
        return 0;
    struct fd_path path = fd_path_of(fd);
    auto_buf struct buf names = {0};
    auto_buf struct buf value = {0};
    ssize_t listed = read_attribute(path.text, NULL, &names);
    if (listed < 0)
        return errno == EOPNOTSUPP ? 0 : err_sys(err, "list extended attributes");
    for (const char *name = names.data; name < names.data + listed; name += strlen(name) + 1) {
        if (!metadata_is_copied(name, drop_selinux_label))
            continue;
        ssize_t length = read_attribute(path.text, name, &value);
        if (length < 0 && errno == ENODATA)
            continue;
        if (length < 0)
            return err_sys(err, "read an extended attribute");
        struct attribute *attribute = ARENA_NEW(arena, struct attribute);
        *attribute =
            (struct attribute){*ret, arena_strdup(arena, name),
                               arena_strndup(arena, value.data, (size_t)length), (size_t)length};
        *ret = attribute;
    }
    return 0;
}

static bool has_attribute(const struct attribute *list, const struct attribute *wanted)
{
    while (list && !str_eq(list->name, wanted->name))
        list = list->next;
    return list && list->length == wanted->length &&
           memcmp(list->value, wanted->value, list->length) == 0;
}

// Whether the target's xattr has to be removed. The SELinux label never is: the kernel refuses
// removexattr on it.
static bool is_surplus(const struct attribute *present, const struct attribute *wanted)
{
    return !has_attribute(wanted, present) && !str_eq(present->name, SELINUX_LABEL);
}

static int set_attribute(const char *path, const struct attribute *attribute,
                         const struct attribute *all, struct err *err)
{
    enum { EXT4_MOST_BYTES = 4000, BYTES_BESIDE_EACH = 16 };
    if (setxattr(path, attribute->name, attribute->value, attribute->length, 0) == 0)
        return 0;
    if (!is_universal(attribute->name) && errno != ENOSPC && errno != EDQUOT && errno != EIO)
        return 0;
    int r = err_sys(err, "set an extended attribute");
    size_t bytes = 0;
    for (; all; all = all->next)
        bytes += BYTES_BESIDE_EACH + strlen(all->name) + all->length;
    // ext4 keeps all of a file's xattrs in one block, and setxattr fails with ENOSPC when that
    // block is full, even if the disk is not.
    struct statvfs disk;
    if (r == -ENOSPC && bytes > EXT4_MOST_BYTES && statvfs(path, &disk) == 0 &&
        disk.f_bavail * disk.f_frsize > 2 * (bytes + LARGEST_VALUE))
        return err_set(err, -E2BIG,
                       "this filesystem cannot keep %zu bytes of extended attributes on one file; "
                       "use an image class with fsType xfs",
                       bytes);
    return r;
}

static int set_attributes(const struct attribute *wanted, int target_fd, bool drop_selinux_label,
                          struct err *err)
{
    auto_arena struct arena arena = {0};
    struct attribute *present;
    if (metadata_read_attributes(target_fd, drop_selinux_label, &arena, &present, err) < 0)
        return err_code(err);
    struct fd_path target = fd_path_of(target_fd);
    for (const struct attribute *a = present; a; a = a->next)
        if (is_surplus(a, wanted) && removexattr(target.text, a->name) < 0)
            return err_sys(err, "remove an extended attribute");
    for (const struct attribute *a = wanted; a; a = a->next)
        if (!has_attribute(present, a) && set_attribute(target.text, a, wanted, err) < 0)
            return err_code(err);
    return 0;
}

int metadata_apply(const struct inode *source, struct attribute *const *attributes, int target_fd,
                   bool drop_selinux_label, struct err *err)
{
    // Each change costs a journal entry, so those that are not needed are left out. The order
    // matters: a new owner clears capabilities and set-id bits, and an ACL changes the mode.
    struct stat target;
    if (fstat(target_fd, &target) < 0)
        return err_sys(err, "stat the copy");
    if ((target.st_uid != source->uid || target.st_gid != source->gid) &&
        fchownat(target_fd, "", source->uid, source->gid, AT_EMPTY_PATH) < 0)
        return err_sys(err, "set the owner");
    if (attributes && set_attributes(*attributes, target_fd, drop_selinux_label, err) < 0)
        return err_code(err);
    if (fstat(target_fd, &target) < 0 ||
        (target.st_mode != source->mode && !S_ISLNK(source->mode) &&
         chmod(fd_path_of(target_fd).text, source->mode & 07777) < 0))
        return err_sys(err, "set the mode");
    const struct timespec times[] = {source->accessed, source->modified};
    return utimensat(target_fd, "", times, AT_EMPTY_PATH) < 0 ? err_sys(err, "set the times") : 0;
}

int metadata_copy(int source_fd, const struct inode *source, int target_fd, bool drop_selinux_label,
                  struct err *err)
{
    auto_arena struct arena arena = {0};
    struct attribute *wanted;
    if (source_fd >= 0 &&
        metadata_read_attributes(source_fd, drop_selinux_label, &arena, &wanted, err) < 0)
        return err_code(err);
    return metadata_apply(source, source_fd >= 0 ? &wanted : NULL, target_fd, drop_selinux_label,
                          err);
}

bool metadata_status_equal(const struct inode *a, const struct inode *b)
{
    return a->mode == b->mode && a->uid == b->uid && a->gid == b->gid && a->size == b->size &&
           a->modified.tv_sec == b->modified.tv_sec && a->modified.tv_nsec == b->modified.tv_nsec;
}

int metadata_equal(int source_fd, const struct inode *source, int target_fd,
                   const struct inode *target, bool drop_selinux_label, struct err *err)
{
    if (!metadata_status_equal(source, target))
        return 0;
    auto_arena struct arena arena = {0};
    struct attribute *wanted, *present;
    if (metadata_read_attributes(source_fd, drop_selinux_label, &arena, &wanted, err) < 0 ||
        metadata_read_attributes(target_fd, drop_selinux_label, &arena, &present, err) < 0)
        return err_code(err);
    for (const struct attribute *a = present; a; a = a->next)
        if (is_surplus(a, wanted))
            return 0;
    for (const struct attribute *a = wanted; a; a = a->next)
        if (is_universal(a->name) && !has_attribute(present, a))
            return 0;
    return 1;
}
