#include "store/trash.h"

#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/file.h"
#include "base/random.h"
#include "host/quota/btrfs.h"
#include "host/quota/quota.h"
#include "store/record_file.h"
#include "tree/remove.h"

#define RESERVE_FILE "ballast"
enum { RESERVE_FILE_BYTES = 4 << 20 };

void reserve_file_restore(const struct store *store)
{
    struct stat status;
    struct statvfs space;
    if (fstatat(store->root_fd, RESERVE_FILE, &status, 0) == 0 &&
        status.st_size >= RESERVE_FILE_BYTES)
        return;
    if (fstatvfs(store->root_fd, &space) < 0 ||
        space.f_bavail * space.f_frsize / 2 < RESERVE_FILE_BYTES)
        return;
    auto_close int fd =
        openat(store->root_fd, RESERVE_FILE, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (fd >= 0)
        fallocate(fd, 0, 0, RESERVE_FILE_BYTES);
}

bool reserve_file_give_up(const struct store *store, int code)
{
    if (code != -ENOSPC && code != -EDQUOT)
        return false;
    // Truncating frees the blocks at once, where XFS would put that off after an unlink. The unlink
    // is for when inodes have run out. ext4 and btrfs reuse the space only after a commit.
    auto_close int fd =
        openat(store->root_fd, RESERVE_FILE, O_WRONLY | O_TRUNC | O_NOFOLLOW | O_CLOEXEC);
    unlinkat(store->root_fd, RESERVE_FILE, 0);
    if (fd >= 0)
        fsync(fd);
    return true;
}

int trash_put(const struct store *store, int dir_fd, const char *name, struct err *err)
{
    char unique[STORE_ID_DIGITS + 1];
    random_hex(unique, STORE_ID_DIGITS);
    int r = renameat(dir_fd, name, store->trash_fd, unique);
    if (r < 0 && reserve_file_give_up(store, -errno))
        r = renameat(dir_fd, name, store->trash_fd, unique);
    return r < 0 ? err_sys(err, "move %s to the trash", name) : 0;
}

bool trash_must_spare(int item_fd)
{
    if (flock(item_fd, LOCK_EX | LOCK_NB) < 0)
        return errno == EWOULDBLOCK;
    flock(item_fd, LOCK_UN);
    return false;
}

// Runs while the data still occupies the project, so that the id cannot be a new volume's yet.
static int release_project(const struct store *store, int item_fd, int data_fd, struct err *err)
{
    uint32_t project = 0, inherited = 0;
    if (!quota_enforced(item_fd) || quota_project_of(data_fd, &project, err) < 0 ||
        quota_project_of(item_fd, &inherited, err) < 0 || project == 0 || project == inherited)
        return 0;
    // A pod may have moved its directory into another volume's project. An item without a record
    // never had a pod.
    auto_arena struct arena arena = {0};
    struct record record;
    int r = record_read(item_fd, store->find_type, &arena, &record, err);
    if (r == -ENOENT || (r == 0 && record.project_id == project))
        return quota_release(item_fd, project, err);
    return 0;
}

// An empty directory is not worth the twenty calls of a walk.
static int remove_directory(int parent_fd, const char *name, const atomic_bool *cancel,
                            struct err *err)
{
    if (unlinkat(parent_fd, name, AT_REMOVEDIR) == 0)
        return 0;
    return tree_remove(parent_fd, name, cancel, err);
}

static int remove_data(const struct store *store, int item_fd, const atomic_bool *cancel,
                       struct err *err)
{
    auto_close int data_fd = dir_open(item_fd, ITEM_DATA, err);
    bool subvolume = data_fd >= 0 && btrfs_is_subvolume(data_fd);
    int r = data_fd >= 0 && !subvolume ? release_project(store, item_fd, data_fd, err) : 0;
    fd_close(&data_fd);
    if (r < 0)
        return r;
    return subvolume ? btrfs_subvolume_delete(item_fd, ITEM_DATA, err)
                     : remove_directory(item_fd, ITEM_DATA, cancel, err);
}

static int remove_entry(const struct store *store, const char *name, const atomic_bool *cancel,
                        struct err *err)
{
    auto_close int item_fd = dir_open(store->trash_fd, name, err);
    if (item_fd >= 0 && trash_must_spare(item_fd))
        return 0;
    int r = item_fd == -ENOTDIR ? 0
            : item_fd < 0       ? item_fd
                                : remove_data(store, item_fd, cancel, err);
    if (r == 0 && item_fd >= 0)
        unlinkat(item_fd, RECORD_FILE, 0);
    if (r == 0)
        r = remove_directory(store->trash_fd, name, cancel, err);
    return r < 0 ? err_wrap(err, "remove trash/%s", name) : 0;
}

int trash_empty(const struct store *store, const atomic_bool *cancel, struct err *err)
{
    auto_arena struct arena arena = {0};
    const char **names;
    int r = dir_list(store->trash_fd, ".", &arena, &names, err);
    // Were a move to the trash not durable yet, a power cut would bring half an item back.
    if (r == 0 && *names)
        r = store_flush_all(store, err);
    if (r < 0)
        return r;

    for (; *names; names++) {
        struct err failure = {0};
        int removed = remove_entry(store, *names, cancel, &failure);
        if (reserve_file_give_up(store, removed))
            removed = remove_entry(store, *names, cancel, &failure);
        if (removed < 0) {
            *err = failure;
            r = removed;
        }
        if (removed == -ECANCELED)
            return r;
    }
    reserve_file_restore(store);
    return r;
}
