// btrfs subvolumes and their qgroups. These block. Descriptors are open directories, not O_PATH.
#pragma once

#include <stdbool.h>

#include "host/quota/quota.h"

// Whether the directory is the top of a subvolume. False on other filesystems.
bool btrfs_is_subvolume(int fd);
int btrfs_subvolume_create(int parent_fd, const char *name, struct err *err);
// Atomic, writable, and durable on return. It inherits the source's limit. A nested subvolume
// would become an empty directory, so ask btrfs_has_nested too.
int btrfs_snapshot(int source_fd, int parent_fd, const char *name, struct err *err);
// Deletes the subvolume with its contents, its qgroup and the subvolumes nested in it. A missing
// name succeeds. The space comes back a little later.
int btrfs_subvolume_delete(int parent_fd, const char *name, struct err *err);
// 1 if another subvolume lies anywhere inside this one, else 0, or a negative errno. Walks no tree.
int btrfs_has_nested(int subvolume_fd, struct err *err);

// Whether quotas are enabled on the filesystem.
bool btrfs_quota_enforced(int fd);
// Limits the bytes that the subvolume refers to, shared or not; 0 lifts the limit. Durable.
int btrfs_quota_limit(int subvolume_fd, int64_t bytes, struct err *err);
// As of the last commit, at most 30 s ago. btrfs does not count inodes: they are 0.
int btrfs_quota_measure(int subvolume_fd, struct quota_usage *ret, struct err *err);
