// For tests that mount: a mount namespace of the program's own, and real filesystems in it.
#pragma once

#include "working_dir.h"

#include <sched.h>
#include <sys/stat.h>

#include "base/str.h"
#include "host/block/loop_device.h"
#include "host/mount/mount.h"
#include "host/mount/mount_table.h"

enum { MIB = 1 << 20 };

// Call this first in each test. It skips the test for an ordinary user.
static inline void require_private_mounts(void)
{
    static bool entered;
    if (!entered && (access("/dev/loop-control", W_OK) < 0 || unshare(CLONE_NEWNS) < 0))
        skip();
    assert_int_equal(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL), 0);
    entered = true;
}

static inline int open_folder(const char *path)
{
    struct err err;
    assert_ok(dir_make_all(path, 0755, &err), &err);
    return dir_open(AT_FDCWD, path, &err);
}

static inline int new_image(const char *path, off_t bytes)
{
    int fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    assert_int_equal(ftruncate(fd, bytes), 0);
    return fd;
}

static inline void run_shell(const char *command)
{
    auto_free char *script = xprintf("PATH=$PATH:/usr/sbin:/sbin; %s", command);
    assert_int_equal(system(script), 0);
}

// Mounts a new filesystem at "disk". Skips the test if the kernel or mkfs cannot make it.
static inline void mount_new_disk(const char *type, const char *mkfs_flags, const char *options)
{
    require_private_mounts();
    auto_close int image_fd = new_image("disk.img", 512 * MIB);
    char program[32], command[128];
    snprintf(program, sizeof program, "/sbin/mkfs.%s", type);
    if (access(program, X_OK) < 0)
        skip();
    snprintf(command, sizeof command, "%s -q %s disk.img >/dev/null", program, mkfs_flags);
    run_shell(command);
    struct err err;
    auto_loop_device struct loop_device device = LOOP_DEVICE_NONE;
    assert_ok(loop_device_attach(image_fd, LOOP_DEVICE_AUTO_DETACH, &device, &err), &err);
    assert_int_equal(mkdir("disk", 0755), 0);
    if (mount(device.path, "disk", type, 0, options) < 0) {
        print_message("this kernel cannot mount %s with \"%s\"\n", type, options);
        skip();
    }
}

// Loop devices that detach themselves go with the mounts.
static inline int private_mounts_leave(void **state)
{
    auto_arena struct arena arena = {0};
    struct mount_table table;
    struct err err;
    if (mount_table_read(&arena, &table, &err) < 0)
        return -1;
    for (size_t i = table.count; i-- > 0;)
        if (path_is_within(table.entries[i].path, *state))
            umount2(table.entries[i].path, MNT_DETACH);
    return working_dir_leave(state);
}

#define WITH_MOUNTS(test)                                                                          \
    cmocka_unit_test_setup_teardown(test, working_dir_enter, private_mounts_leave)
