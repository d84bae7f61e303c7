#include "host/quota/btrfs.h"

#include <endian.h>
#include <linux/btrfs.h>
#include <linux/btrfs_tree.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/str.h"
#include "host/mount/filesystem.h"
#include "host/proc_fd.h"

// A range of keys in one of the filesystem's trees.
struct item_query {
    uint64_t tree, object;
    uint32_t type;
    uint64_t first_offset, last_offset;
};

// Finds the first item and copies up to `size` bytes of it. Returns 1, 0 if there is none, or -1
// with errno set. `ret_offset` may be NULL.
static int find_item(int fd, struct item_query query, uint64_t *ret_offset, void *item, size_t size)
{
    struct btrfs_ioctl_search_args search = {
        .key = {.tree_id = query.tree,
                .min_objectid = query.object,
                .max_objectid = query.object,
                .min_type = query.type,
                .max_type = query.type,
                .min_offset = query.first_offset,
                .max_offset = query.last_offset,
                .max_transid = UINT64_MAX,
                .nr_items = 1},
    };
    if (ioctl(fd, BTRFS_IOC_TREE_SEARCH, &search) < 0)
        return -1;
    if (search.key.nr_items == 0)
        return 0;
    struct btrfs_ioctl_search_header header;
    memcpy(&header, search.buf, sizeof header);
    if (ret_offset)
        *ret_offset = header.offset;
    if (item)
        memcpy(item, search.buf + sizeof header, header.len < size ? header.len : size);
    return 1;
}

static int find_quota_item(int fd, uint32_t type, uint64_t qgroup, void *item, size_t size)
{
    struct item_query query = {BTRFS_QUOTA_TREE_OBJECTID, 0, type, qgroup, qgroup};
    return find_item(fd, query, NULL, item, size);
}

static int find_child(int fd, uint64_t id, uint64_t *ret_child, struct err *err)
{
    struct item_query query = {BTRFS_ROOT_TREE_OBJECTID, id, BTRFS_ROOT_REF_KEY, 0, UINT64_MAX};
    int r = find_item(fd, query, ret_child, NULL, 0);
    return r < 0 ? err_sys(err, "look for nested subvolumes") : r;
}

static int subvolume_id(int fd, uint64_t *ret, struct err *err)
{
    struct btrfs_ioctl_ino_lookup_args lookup = {.objectid = BTRFS_FIRST_FREE_OBJECTID};
    if (ioctl(fd, BTRFS_IOC_INO_LOOKUP, &lookup) < 0)
        return err_sys(err, "find the subvolume's id");
    *ret = lookup.treeid;
    return 0;
}

bool btrfs_is_subvolume(int fd)
{
    struct stat status;
    return fstat(fd, &status) == 0 && status.st_ino == BTRFS_FIRST_FREE_OBJECTID &&
           str_eq(filesystem_type(fd), "btrfs");
}

int btrfs_subvolume_create(int parent_fd, const char *name, struct err *err)
{
    struct btrfs_ioctl_vol_args_v2 args = {0};
    snprintf(args.name, sizeof args.name, "%s", name);
    if (ioctl(parent_fd, BTRFS_IOC_SUBVOL_CREATE_V2, &args) < 0)
        return err_sys(err, "create subvolume %s", name);
    return 0;
}

int btrfs_snapshot(int source_fd, int parent_fd, const char *name, struct err *err)
{
    struct btrfs_ioctl_vol_args_v2 args = {.fd = source_fd};
    snprintf(args.name, sizeof args.name, "%s", name);
    if (ioctl(parent_fd, BTRFS_IOC_SNAP_CREATE_V2, &args) < 0)
        return err_sys(err, "snapshot the subvolume");
    return 0;
}

int btrfs_has_nested(int subvolume_fd, struct err *err)
{
    uint64_t id, child;
    int r = subvolume_id(subvolume_fd, &id, err);
    return r < 0 ? r : find_child(subvolume_fd, id, &child, err);
}

static int delete_by_id(int fd, uint64_t id, struct err *err)
{
    struct btrfs_ioctl_vol_args_v2 args = {.flags = BTRFS_SUBVOL_SPEC_BY_ID, .subvolid = id};
    if (ioctl(fd, BTRFS_IOC_SNAP_DESTROY_V2, &args) < 0)
        return err_sys(err, "delete subvolume %llu", (unsigned long long)id);
    // This fails without quotas, and on kernels that drop the qgroup themselves a little later.
    struct btrfs_ioctl_qgroup_create_args qgroup = {.create = 0, .qgroupid = id};
    ioctl(fd, BTRFS_IOC_QGROUP_CREATE, &qgroup);
    return 0;
}

int btrfs_subvolume_delete(int parent_fd, const char *name, struct err *err)
{
    auto_close int fd = dir_open(parent_fd, name, err);
    if (fd < 0)
        return fd == -ENOENT ? 0 : fd;
    // Refuse a plain directory and a mount point. The id lookup would return the enclosing or the
    // mounted subvolume, and that one would be deleted.
    if (!btrfs_is_subvolume(fd))
        return err_set(err, -EINVAL, "%s is not a subvolume", name);
    int own = proc_fd_mount_id(fd), around = own < 0 ? own : proc_fd_mount_id(parent_fd);
    if (around < 0)
        return err_set(err, around, "find the mount of %s: %s", name, strerror(-around));
    if (own != around)
        return err_set(err, -EBUSY, "%s is a mount point", name);
    uint64_t top;
    int r = subvolume_id(fd, &top, err);
    fd_close(&fd);

    // btrfs deletes only a subvolume that has no other inside it, so each round deletes an
    // innermost one.
    for (uint64_t id = 0; r == 0 && id != top;) {
        id = top;
        do
            r = find_child(parent_fd, id, &id, err);
        while (r > 0);
        if (r == 0)
            r = delete_by_id(parent_fd, id, err);
    }
    return r;
}

bool btrfs_quota_enforced(int fd)
{
    struct btrfs_qgroup_status_item status = {0};
    return str_eq(filesystem_type(fd), "btrfs") &&
           find_quota_item(fd, BTRFS_QGROUP_STATUS_KEY, 0, &status, sizeof status) > 0 &&
           le64toh(status.flags) & BTRFS_QGROUP_STATUS_FLAG_ON;
}

int btrfs_quota_limit(int subvolume_fd, int64_t bytes, struct err *err)
{
    // Qgroup 0 stands for the descriptor's own, and the largest number for no limit.
    struct btrfs_ioctl_qgroup_limit_args args = {
        .lim = {.flags = BTRFS_QGROUP_LIMIT_MAX_RFER,
                .max_rfer = bytes ? (uint64_t)bytes : UINT64_MAX},
    };
    uint64_t transaction = 0;
    if (ioctl(subvolume_fd, BTRFS_IOC_QGROUP_LIMIT, &args) < 0)
        return err_sys(err, "limit the subvolume");
    if (ioctl(subvolume_fd, BTRFS_IOC_START_SYNC, &transaction) < 0 ||
        ioctl(subvolume_fd, BTRFS_IOC_WAIT_SYNC, &transaction) < 0)
        return err_sys(err, "flush the subvolume's limit");
    return 0;
}

int btrfs_quota_measure(int subvolume_fd, struct quota_usage *ret, struct err *err)
{
    uint64_t id;
    int r = subvolume_id(subvolume_fd, &id, err);
    if (r < 0)
        return r;
    struct btrfs_qgroup_info_item info = {0};
    struct btrfs_qgroup_limit_item limit = {0};
    r = find_quota_item(subvolume_fd, BTRFS_QGROUP_INFO_KEY, id, &info, sizeof info);
    if (r == 0)
        return err_set(err, -ENODATA, "the subvolume has no qgroup");
    if (r < 0 ||
        find_quota_item(subvolume_fd, BTRFS_QGROUP_LIMIT_KEY, id, &limit, sizeof limit) < 0)
        return err_sys(err, "read the subvolume's qgroup");
    bool limited = le64toh(limit.flags) & BTRFS_QGROUP_LIMIT_MAX_RFER;
    *ret = (struct quota_usage){.bytes = (int64_t)le64toh(info.rfer),
                                .limit_bytes = limited ? (int64_t)le64toh(limit.max_rfer) : 0};
    return 0;
}
