#include "host/block/loop_device.h"

#include <linux/loop.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/str.h"
#include "host/block/loop_discard.h"
#include "host/proc_fd.h"
#include "host/remedy.h"

enum {
    // Fixed, since a filesystem made for one sector size may not mount with another.
    SECTOR_BYTES = 512,
    // Direct I/O needs sectors no smaller than those of the disk beneath.
    DIRECT_SECTOR_BYTES = 4096,
    ATTACH_ATTEMPTS = 64,
    DETACH_WAIT_MS = 2000,
    DRAIN_WAIT_MS = 5000,
    POLL_US = 5000,
};

void loop_device_close(struct loop_device *device)
{
    fd_close(&device->fd);
}

static const char *name_of(const struct loop_device *device)
{
    return device->path + strlen("/dev/");
}

static int read_attribute(const char *name, const char *attribute, struct buf *out, struct err *err)
{
    auto_free char *path = xprintf("/sys/block/%s/%s", name, attribute);
    return file_read(AT_FDCWD, path, 1 << 16, out, err);
}

// "/ID/data": the part of an image's path that reads the same from every mount namespace.
static const char *last_two_components(const char *path)
{
    const char *last = strrchr(path, '/');
    const char *before = last ? memrchr(path, '/', last - path) : NULL;
    return before ? before : path;
}

// Returns 1 if the device serves the image, 0 if not, or a negative errno.
static int open_if_serving(const char *name, const struct stat *image, struct loop_device *ret,
                           struct err *err)
{
    auto_loop_device struct loop_device device = LOOP_DEVICE_NONE;
    snprintf(device.path, sizeof device.path, "/dev/%s", name);
    // Some kernels refuse to mount a device that is open for writing.
    device.fd = open(device.path, O_RDONLY | O_CLOEXEC);
    struct loop_info64 info;
    struct stat node;
    if (device.fd < 0 || ioctl(device.fd, LOOP_GET_STATUS64, &info) < 0 ||
        fstat(device.fd, &node) < 0)
        // With EIO its file is on a filesystem that has stopped, which the image's has not.
        return errno == ENXIO || errno == EIO ? 0 : err_sys(err, "look at %s", device.path);
    if (info.lo_device != image->st_dev || info.lo_inode != image->st_ino)
        return 0;
    device.number = node.st_rdev;
    device.read_only = info.lo_flags & LO_FLAGS_READ_ONLY;
    device.is_direct = info.lo_flags & LO_FLAGS_DIRECT_IO;
    // Note the device whenever it is found, not only on attach: an older release may have attached
    // it without a note.
    if (!device.read_only)
        loop_discard_note(name);
    *ret = device;
    fd_take(&device.fd);
    return 1;
}

int loop_device_find(int image_fd, bool read_only, struct loop_device *ret, struct err *err)
{
    auto_arena struct arena arena = {0};
    struct stat image;
    const char *path = proc_fd_path(&arena, image_fd), **names;
    if (!path || fstat(image_fd, &image) < 0)
        return err_sys(err, "look at the image");
    int r = dir_list(AT_FDCWD, "/sys/block", &arena, &names, err);
    if (r < 0)
        return r;

    // Opening a device delays its detaching, so those of other files are ruled out by name first.
    // A pool's file may lie at the top of its disk, where only its own name reads the same.
    const char *ending =
        arena_printf(&arena, "%s\n",
                     str_ends_with(path, "/data") ? last_two_components(path) : strrchr(path, '/'));
    for (; *names; names++) {
        if (!str_after(*names, "loop"))
            continue;
        auto_buf struct buf backing = {0};
        struct err unread;
        r = read_attribute(*names, "loop/backing_file", &backing, &unread);
        // A device that is overlooked would get its image attached twice, or erased while in use.
        if (is_shortage(r))
            return err_set(err, r, "%s", unread.msg);
        if (r < 0 || !str_ends_with(buf_text(&backing), ending))
            continue;
        auto_loop_device struct loop_device device = LOOP_DEVICE_NONE;
        r = open_if_serving(*names, &image, &device, err);
        if (r < 0)
            return r;
        if (r > 0 && device.read_only == read_only) {
            *ret = device;
            fd_take(&device.fd);
            return 1;
        }
    }
    return 0;
}

const char *loop_device_file(struct arena *arena, const char *name)
{
    auto_buf struct buf backing = {0};
    struct err ignored;
    if (read_attribute(name, "loop/backing_file", &backing, &ignored) < 0 || backing.length == 0)
        return NULL;
    return last_two_components(arena_strndup(arena, backing.data, backing.length - 1));
}

int loop_device_open_if_stale(const char *name, const struct stat *image, struct loop_device *ret)
{
    struct err ignored;
    auto_loop_device struct loop_device device = LOOP_DEVICE_NONE;
    struct stat node;
    if (open_if_serving(name, image, &device, &ignored) != 0)
        return 0;
    snprintf(device.path, sizeof device.path, "/dev/%s", name);
    device.fd = open(device.path, O_RDONLY | O_CLOEXEC);
    if (device.fd < 0 || fstat(device.fd, &node) < 0)
        return 0;
    device.number = node.st_rdev;
    *ret = device;
    fd_take(&device.fd);
    return 1;
}

void loop_device_release(struct loop_device *device)
{
    ioctl(device->fd, LOOP_CLR_FD, 0);
    loop_device_close(device);
}

// Clears LO_FLAGS_AUTOCLEAR. LOOP_CLR_FD on a busy device sets that flag, and the device would
// detach at its last close although it is wanted again.
static int keep_attached(const struct loop_device *device, struct err *err)
{
    struct loop_info64 info;
    if (ioctl(device->fd, LOOP_GET_STATUS64, &info) < 0)
        return err_sys(err, "look at %s", device->path);
    if (!(info.lo_flags & LO_FLAGS_AUTOCLEAR))
        return 0;
    info.lo_flags &= ~LO_FLAGS_AUTOCLEAR;
    if (ioctl(device->fd, LOOP_SET_STATUS64, &info) < 0)
        return err_sys(err, "keep %s attached", device->path);
    return 0;
}

static int attach_new(int image_fd, unsigned flags, struct loop_device *ret, struct err *err)
{
    bool read_only = flags & LOOP_DEVICE_READ_ONLY;
    struct stat image;
    auto_close int backing = proc_fd_reopen(image_fd, read_only ? O_RDONLY : O_RDWR);
    if (backing < 0 || fstat(backing, &image) < 0)
        return err_sys(err, "open the image");
    auto_close int control = open("/dev/loop-control", O_RDWR | O_CLOEXEC);
    if (control < 0 && is_shortage(-errno))
        return err_sys(err, "open /dev/loop-control");
    if (control < 0)
        return err_set(err, -ENODEV,
                       "open /dev/loop-control: %s; image volumes need the kernel's loop driver",
                       strerror(errno));
    struct loop_config config = {
        .fd = backing,
        .block_size = flags & LOOP_DEVICE_DIRECT ? DIRECT_SECTOR_BYTES : SECTOR_BYTES,
        .info.lo_flags = (read_only ? LO_FLAGS_READ_ONLY : 0) |
                         (flags & LOOP_DEVICE_DIRECT ? LO_FLAGS_DIRECT_IO : 0) |
                         (flags & LOOP_DEVICE_AUTO_DETACH ? LO_FLAGS_AUTOCLEAR : 0),
    };

    for (int attempt = 0; attempt < ATTACH_ATTEMPTS; attempt++) {
        int index = ioctl(control, LOOP_CTL_GET_FREE);
        if (index < 0)
            return err_sys(err, "find a free loop device");
        auto_free char *path = xprintf("/dev/loop%d", index);
        auto_close int fd = open(path, O_RDWR | O_CLOEXEC);
        if (fd >= 0 && ioctl(fd, LOOP_CONFIGURE, &config) == 0) {
            int r = open_if_serving(path + strlen("/dev/"), &image, ret, err);
            if (r != 0)
                return r;
        } else if (errno != EBUSY && errno != ENXIO && errno != ENOENT) {
            return err_sys(err, "attach %s", path);
        }
        usleep(POLL_US); // someone else took the device, or its node has yet to appear
    }
    return err_set(err, -ENODEV, "no free loop device could be opened; is /dev a devtmpfs?");
}

int loop_device_attach(int image_fd, unsigned flags, struct loop_device *ret, struct err *err)
{
    auto_loop_device struct loop_device device = LOOP_DEVICE_NONE;
    int r = loop_device_find(image_fd, flags & LOOP_DEVICE_READ_ONLY, &device, err);
    if (r == 0)
        r = attach_new(image_fd, flags, &device, err);
    else if (r > 0 && !(flags & LOOP_DEVICE_AUTO_DETACH))
        r = keep_attached(&device, err);
    // A discard would punch a hole in the image, which a full host could not fill again.
    if (r >= 0 && !device.read_only)
        r = loop_discard_turn_off(name_of(&device), err);
    if (r < 0)
        return r;
    *ret = device;
    fd_take(&device.fd);
    return 0;
}

// Sends the ioctl to each of the image's loop devices, and returns how many there were.
static int ioctl_each_device(int image_fd, int request, const char *verb, struct err *err)
{
    int count = 0;
    for (int read_only = 0; read_only <= 1; read_only++) {
        auto_loop_device struct loop_device device = LOOP_DEVICE_NONE;
        int r = loop_device_find(image_fd, read_only, &device, err);
        if (r < 0)
            return r;
        if (r > 0 && ioctl(device.fd, request, 0) < 0 && errno != ENXIO)
            return err_sys(err, "%s %s", verb, device.path);
        count += r;
    }
    return count;
}

int loop_device_detach(int image_fd, struct err *err)
{
    // LOOP_CLR_FD takes effect only at the device's last close, and udev opens each device for a
    // moment. So repeat it until no device is left.
    for (int64_t deadline = clock_steady_ms() + DETACH_WAIT_MS;; usleep(POLL_US)) {
        int r = ioctl_each_device(image_fd, LOOP_CLR_FD, "detach", err);
        if (r <= 0)
            return r;
        if (clock_steady_ms() > deadline)
            return err_set(err, -EBUSY, "the image's loop device is still open or mounted");
    }
}

int loop_device_refresh(int image_fd, struct err *err)
{
    int r = ioctl_each_device(image_fd, LOOP_SET_CAPACITY, "resize", err);
    return r < 0 ? r : 0;
}

// Reads the first `count` numbers of an attribute.
static int read_numbers(const struct loop_device *device, const char *attribute, uint64_t *numbers,
                        size_t count, struct err *err)
{
    auto_buf struct buf text = {0};
    int r = read_attribute(name_of(device), attribute, &text, err);
    char *cursor = (char *)buf_text(&text);
    for (size_t i = 0; i < count; i++)
        numbers[i] = strtoull(cursor, &cursor, 10);
    return r;
}

static int check_no_write_in_flight(const struct loop_device *device, struct err *err)
{
    enum { READS, WRITES, FIELDS };
    uint64_t in_flight[FIELDS];
    int r = read_numbers(device, "inflight", in_flight, FIELDS, err);
    if (r == 0 && in_flight[WRITES])
        return err_set(err, -EBUSY, "%s has writes in flight", device->path);
    return r;
}

int loop_device_flush(const struct loop_device *device, struct err *err)
{
    if (fsync(device->fd) < 0)
        return err_sys(err, "flush %s", device->path);
    for (int64_t deadline = clock_steady_ms() + DRAIN_WAIT_MS;; usleep(POLL_US)) {
        int r = check_no_write_in_flight(device, err);
        if (r != -EBUSY || clock_steady_ms() > deadline)
            return r;
    }
}

int loop_device_write_count(const struct loop_device *device, uint64_t *ret, struct err *err)
{
    // Sectors rather than requests, since a flush counts as a request.
    enum { SECTORS_WRITTEN = 6, SECTORS_DISCARDED = 13, FIELDS };
    uint64_t counting, fields[FIELDS];
    int r = read_numbers(device, "queue/iostats", &counting, 1, err);
    if (r == 0 && !counting)
        return err_set(err, -ENOTSUP, "%s counts no writes; set /sys/block/%s/queue/iostats to 1",
                       device->path, name_of(device));
    if (r == 0)
        r = check_no_write_in_flight(device, err);
    if (r == 0)
        r = read_numbers(device, "stat", fields, FIELDS, err);
    if (r == 0)
        *ret = fields[SECTORS_WRITTEN] + fields[SECTORS_DISCARDED];
    return r;
}

// As in ".../volumes/ID/data". Opening such a device could delay its detaching.
static bool is_image_of_a_volume(const char *backing_path)
{
    auto_free char *above =
        strndup(backing_path, (size_t)(last_two_components(backing_path) - backing_path));
    return str_ends_with(backing_path, "/data\n") && str_ends_with(above, "/volumes");
}

bool loop_devices_visit_files(dev_t filesystem, void (*visit)(void *context, ino_t inode),
                              void *context)
{
    auto_arena struct arena arena = {0};
    const char **names;
    struct err ignored;
    if (dir_list(AT_FDCWD, "/sys/block", &arena, &names, &ignored) < 0)
        return false;
    for (; *names; names++) {
        auto_buf struct buf backing = {0};
        int r = str_after(*names, "loop")
                    ? read_attribute(*names, "loop/backing_file", &backing, &ignored)
                    : -ENOENT;
        if (is_shortage(r))
            return false;
        if (r < 0 || is_image_of_a_volume(buf_text(&backing)))
            continue;
        auto_close int fd = open(str_join(&arena, "/dev/", *names, NULL), O_RDONLY | O_CLOEXEC);
        struct loop_info64 info;
        if (fd < 0 || ioctl(fd, LOOP_GET_STATUS64, &info) < 0) {
            if (errno != ENXIO && errno != EIO)
                return false;
        } else if (info.lo_device == filesystem) {
            visit(context, info.lo_inode);
        }
    }
    return true;
}
