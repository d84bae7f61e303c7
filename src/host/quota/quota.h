// Project quotas, on XFS and ext4. These block. `fd` is any open directory (not O_PATH) of the
// filesystem. On ext4 a process with CAP_SYS_RESOURCE, such as Orlop, may write past a limit.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/err.h"

struct quota_usage {
    int64_t bytes, inodes;
    int64_t limit_bytes; // 0 if there is none
};

// Whether limits are enforced, not merely counted.
bool quota_enforced(int fd);
// The first id from `first` on that has neither usage nor a limit. Set a limit before the next
// search, or that finds the same id.
int quota_find_unused(int fd, uint32_t first, uint32_t *ret_id, struct err *err);
// Puts an empty directory, and all that is made in it from now on, into the project.
int quota_assign(int dir_fd, uint32_t id, struct err *err);
// The directory's project; 0 is none.
int quota_project_of(int dir_fd, uint32_t *ret_id, struct err *err);
// Durable on return.
int quota_limit(int fd, uint32_t id, int64_t bytes, struct err *err);
int quota_measure(int fd, uint32_t id, struct quota_usage *ret, struct err *err);
// Lifts the limit. The id is unused again once its files are gone.
int quota_release(int fd, uint32_t id, struct err *err);
