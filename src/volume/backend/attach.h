// Putting a volume where the kubelet wants it, and taking it away. These block, go by the real
// mount table alone, and may be repeated. `data_fd` is the volume's open data.
#pragma once

#include "host/mount/mount_options.h"
#include "host/mount/mount_table.h"
#include "volume/operation.h"

// A directory needs no staging, a raw image gets its loop device, and a filesystem is mounted at
// the staging path and grown to fill its image, which may update the operation's record.
// Unless the spec has a target, -EEXIST if the filesystem is staged with other options.
int attach_stage(struct operation *operation, int data_fd, const struct mount_spec *spec,
                 const struct mount_options *options, struct err *err);
// Undoes that for all but a raw image.
int attach_unstage(struct operation *operation, const char *path, struct err *err);
// The volume must be staged. -EEXIST if the target holds something else, or the same in the other
// mode or with other flags.
int attach_publish(const struct record *volume, int data_fd, const struct mount_spec *spec,
                   const struct mount_options *options, struct err *err);
// Unmounts the path and removes it.
int attach_undo_target(const char *path, struct err *err);

// Everywhere that the volume or a part of it is mounted; NULL-terminated.
int attach_find_mounts(const struct record *volume, int data_fd, struct arena *arena,
                       const struct mount_entry ***ret, struct err *err);
