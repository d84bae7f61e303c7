// A pool in a file: one preallocated file that holds an XFS, mounted beside it through a loop
// device. These block.
#pragma once

#include <sys/types.h>

#include "config/config.h"
#include "store/store.h"

// What a disk's pools need of its free space: their reserve, and what they owe.
struct disk_needs {
    dev_t device;
    int64_t bytes;
};

// What has to stay free beside the file.
struct file_host {
    struct config_share reserve; // the node's
    const struct disk_needs *disks;
    size_t disk_count;
};

struct pool_file_facts {
    int64_t bytes; // may be more than is configured
    bool has_direct_io;
};

// Makes the file first, unless it exists or has to. Succeeds if it is mounted already.
int pool_file_mount(const struct config_pool *pool, const struct file_host *host,
                    const struct pool_identity *identity, struct err *err);
// Brings the mounted file and its filesystem to the configured size. Fills `ret` even if it fails.
int pool_file_grow(const struct config_pool *pool, const struct file_host *host,
                   struct pool_file_facts *ret, struct err *err);
// Whether the mounted file has been deleted or renamed. Unmounting a deleted one erases the pool.
bool pool_file_is_gone(const struct config_pool *pool);
// Unless a volume in it is mounted, anything else has it open, or its file is gone.
void pool_file_unmount(const struct config_pool *pool);
