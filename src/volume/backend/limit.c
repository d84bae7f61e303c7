#include "volume/backend/limit.h"

#include <pthread.h>
#include <unistd.h>

#include "base/str.h"
#include "host/quota/btrfs.h"
#include "volume/backend/backend.h"

// Far above the ids that people put in /etc/projid and that the kubelet hands out.
enum { FIRST_PROJECT = 1000000000 };
// btrfs also counts what it reserves for the writes that are under way.
enum { PROJECT_ALLOWANCE = 64 * 1024, QGROUP_ALLOWANCE = 512 * 1024 };

#define USE_FILE_POOL "make a pool in a file (see the manual's pools.md), or use class orlop-image"
#define SET_UNENFORCED(limits, cause, remedy)                                                      \
    ((limits)->why_unenforced = cause "; " remedy, (limits)->unenforced_cause = (cause),           \
     (limits)->unenforced_remedy = (remedy))

void limits_probe(struct limits *limits, int store_fd, const char *filesystem)
{
    limits->subvolumes = str_eq(filesystem, "btrfs");
    limits->next_project = FIRST_PROJECT;
    if (limits->subvolumes ? btrfs_quota_enforced(store_fd) : quota_enforced(store_fd))
        limits->method = limits->subvolumes ? LIMIT_QGROUP : LIMIT_PROJECT;
    else if (limits->subvolumes)
        SET_UNENFORCED(limits, "the store's btrfs has quotas off",
                       USE_FILE_POOL ", or run `btrfs quota enable` on it and restart Orlop");
    else if (str_eq(filesystem, "xfs") && access("/proc/fs/xfs/xqm", F_OK) < 0)
        SET_UNENFORCED(limits, "the kernel has no quotas for XFS",
                       "use class orlop-image, or a kernel with CONFIG_XFS_QUOTA");
    else if (str_eq(filesystem, "xfs"))
        SET_UNENFORCED(limits, "the store's XFS is mounted without project quotas",
                       USE_FILE_POOL ", or mount it with prjquota");
    else if (str_eq(filesystem, "ext4"))
        SET_UNENFORCED(limits, "the store's ext4 has no project quotas",
                       USE_FILE_POOL ", or run `tune2fs -O project,quota` on it while unmounted "
                                     "and mount it with prjquota");
    else
        SET_UNENFORCED(limits, "the store's filesystem has no quotas for directories",
                       USE_FILE_POOL);
}

const char *limit_why_unenforced(const struct limits *limits, const struct record *volume)
{
    if (volume && backend_of(volume)->is_preallocated)
        return NULL;
    if (limits->why_unenforced || !volume || volume->limited)
        return limits->why_unenforced;
    return "the volume was made while the store's filesystem had quotas off; a clone of it will "
           "have a limit";
}

int limit_prepare(struct limits *limits, int data_fd, struct record *volume, struct err *err)
{
    static pthread_mutex_t choosing = PTHREAD_MUTEX_INITIALIZER;
    if (limits->method != LIMIT_PROJECT)
        return 0;
    pthread_mutex_lock(&choosing);
    int r = quota_find_unused(data_fd, limits->next_project, &volume->project_id, err);
    if (r == 0)
        limits->next_project = volume->project_id + 1;
    pthread_mutex_unlock(&choosing);
    return r < 0 ? r : quota_assign(data_fd, volume->project_id, err);
}

// False if a pod has moved the directory to another project, or the store was copied file by file.
// The id in the record may be another volume's by now.
static bool in_own_project(const struct limits *limits, int data_fd, const struct record *volume)
{
    uint32_t project;
    struct err ignored;
    return limit_counts_all(limits, volume) && quota_project_of(data_fd, &project, &ignored) == 0 &&
           project == volume->project_id;
}

// A quota also counts directories and the maps of files, which must not come out of the volume's
// size.
static int64_t with_allowance(const struct limits *limits, int64_t bytes)
{
    int64_t allowance = bytes / 1024 + (limits->subvolumes ? QGROUP_ALLOWANCE : PROJECT_ALLOWANCE);
    return bytes < INT64_MAX / 2 ? bytes + allowance : bytes;
}

bool limit_is_exceeded(int64_t used_bytes, int64_t size_bytes)
{
    return used_bytes > with_allowance(&(struct limits){0}, size_bytes);
}

int limit_set(const struct limits *limits, int data_fd, struct record *volume, int64_t bytes,
              struct err *err)
{
    int r;
    if (in_own_project(limits, data_fd, volume))
        r = quota_limit(data_fd, volume->project_id, with_allowance(limits, bytes), err);
    else if (limits->method == LIMIT_QGROUP && btrfs_is_subvolume(data_fd))
        r = btrfs_quota_limit(data_fd, with_allowance(limits, bytes), err);
    else
        return 0;
    volume->limited |= r == 0;
    return r;
}

bool limit_counts_all(const struct limits *limits, const struct record *volume)
{
    return limits->method == LIMIT_PROJECT && volume->project_id;
}

int limit_measure(const struct limits *limits, int data_fd, const struct record *volume,
                  struct quota_usage *ret, struct err *err)
{
    int r;
    *ret = (struct quota_usage){0};
    if (limit_counts_all(limits, volume))
        r = in_own_project(limits, data_fd, volume)
                ? quota_measure(data_fd, volume->project_id, ret, err)
                : 0;
    else if (limits->method == LIMIT_QGROUP && volume->limited)
        r = btrfs_quota_measure(data_fd, ret, err);
    else
        return 0;
    if (ret->bytes > volume->bytes && ret->bytes <= ret->limit_bytes)
        ret->bytes = volume->bytes;
    return r < 0 ? r : 1;
}
