// Loop devices over image files. These block. The caller runs one call at a time for each image;
// other programs may take and free loop devices meanwhile.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/arena.h"
#include "base/err.h"

// While `fd` is open the device stays attached to its image.
struct loop_device {
    int fd;
    dev_t number;
    char path[32]; // "/dev/loop7"
    bool read_only, is_direct;
};

#define LOOP_DEVICE_NONE ((struct loop_device){.fd = -1})
void loop_device_close(struct loop_device *device);
#define auto_loop_device __attribute__((cleanup(loop_device_close)))

// An image has at most one writable and one read-only device, which do not share a page cache.
enum loop_flags {
    LOOP_DEVICE_READ_ONLY = 1,
    // Detaches itself once it is neither open nor mounted, so that a crash leaks nothing. For
    // filesystems; a bind mount of the node, as for raw block, does not hold a device.
    LOOP_DEVICE_AUTO_DETACH = 2,
    // Sectors of 4 KiB, and no page cache for the file, if its filesystem can do without.
    LOOP_DEVICE_DIRECT = 4,
};

// Finds the device by the image's inode, so across restarts and renames. Returns 1, or 0 if there
// is none, or a negative errno. `image_fd` may be O_PATH here and below.
int loop_device_find(int image_fd, bool read_only, struct loop_device *ret, struct err *err);
// Finds the device or attaches one, with discard off (see loop_discard.h). `flags` are enum
// loop_flags.
int loop_device_attach(int image_fd, unsigned flags, struct loop_device *ret, struct err *err);
// Detaches all the image's devices; succeeds if it has none. Close your own first. One that is
// still open or mounted gives -EBUSY, and detaches itself when its last user goes.
int loop_device_detach(int image_fd, struct err *err);
// After the image has grown: makes its devices take the new size, with LOOP_SET_CAPACITY.
int loop_device_refresh(int image_fd, struct err *err);

// Writes the device's cache through to the image, and waits for requests in flight.
int loop_device_flush(const struct loop_device *device, struct err *err);
// A number that changes with every write that the device completes. -EBUSY while one is in flight.
int loop_device_write_count(const struct loop_device *device, uint64_t *ret, struct err *err);

// Visits the files on that filesystem which are behind loop devices, Orlop's own images aside.
// False if it may have missed one.
bool loop_devices_visit_files(dev_t filesystem, void (*visit)(void *context, ino_t inode),
                              void *context);

// For devices that have outlived their file's disk. `name` is as in "loop7".

// The last two components of the path of the device's file, as in "/ID/data"; NULL if it has none.
const char *loop_device_file(struct arena *arena, const char *name);
struct stat;
// Returns 1 if the device serves another file than `image`, else 0.
int loop_device_open_if_stale(const char *name, const struct stat *image, struct loop_device *ret);
// Closes it, and has it detach itself when its last user goes.
void loop_device_release(struct loop_device *device);
