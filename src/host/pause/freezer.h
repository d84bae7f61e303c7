// The two things that can be frozen, behind one interface. Only pause.c uses this: a freeze needs
// its note and its guard.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/err.h"

struct freezer {
    const char *path; // a cgroup's directory, or a mount point
    dev_t device;     // the filesystem's loop device; 0 for a cgroup
    int fd;           // the mount point, or the cgroup's cgroup.freeze; -1 while closed
};

// Opens `fd`. -ENOENT: the cgroup has gone. -EXDEV: the path shows some other filesystem.
int freezer_open(struct freezer *freezer, struct err *err);
// A filesystem is frozen on return; a cgroup, after freezer_wait. -EBUSY if it was frozen already.
int freezer_freeze(const struct freezer *freezer, struct err *err);
int freezer_wait(const struct freezer *freezer, int64_t deadline_ms, struct err *err);

enum thaw_result { THAW_DONE, THAW_NOT_FROZEN, THAW_GONE, THAW_FAILED };
// Safe between fork and exec. THAW_FAILED leaves errno set.
enum thaw_result freezer_thaw(const struct freezer *freezer);
