// Making and growing the filesystem inside an image, with the only outside programs that Orlop
// runs. These block. An error quotes the program's output; a missing program gives -ENOPKG and
// names its package. `type` is "ext4" or "xfs".
#pragma once

#include <stdint.h>

#include "base/err.h"

// A new ext4 has at least one inode for so many bytes, and at least 16,384. XFS makes them as it
// goes, out of its free space.
enum { MKFS_BYTES_PER_INODE = 8192 };

// The size of an image that holds `data_bytes` of files, counted in whole blocks.
int64_t mkfs_image_bytes(const char *type, int64_t data_bytes);
// The smallest image that holds the type, or 0 if images cannot have that type.
int64_t mkfs_minimum_bytes(const char *type);
// Whether the program that makes the type is installed. Searches PATH, and so may block.
int mkfs_check_installed(const char *type, struct err *err);
// The same in two steps, of which only the first blocks. It returns a set of types, as bits.
unsigned mkfs_find_installed(void);
int mkfs_check_among(unsigned installed, const char *type, struct err *err);
// Formats the image file, which must be open O_RDWR and have its full size; no loop device is
// needed. Leaves it flushed and wholly allocated. An image that holds anything but zeros in its
// first MiB gives -EEXIST and is left alone.
int mkfs_format(int image_fd, const char *type, struct err *err);
// The same for a pool's file: an XFS with reflinks, for a device with LOOP_DEVICE_DIRECT.
int mkfs_format_pool(int file_fd, struct err *err);
// Grows the filesystem, mounted writable at `mount_path`, to fill its device. One that already does
// succeeds.
int mkfs_grow(const char *type, const char *device_path, const char *mount_path, struct err *err);
