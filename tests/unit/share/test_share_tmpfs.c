// The options of a share's tmpfs on kernels and SELinux policies that this machine does not have.
// wrap: mount access
#include "unit.h"

#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "share/tmpfs.h"

#define LABEL "context=system_u:object_r:container_file_t:s0"

static struct kernel {
    bool selinux, lacks_noswap;
    int label_errno, mount_errno;
} kernel;

static char target[] = "/tmp/orlop-tmpfs-XXXXXX";
static char mounted[256];
static int refusals;

int __real_access(const char *path, int mode);

static int refuse(int code)
{
    errno = code;
    return -1;
}

int __wrap_access(const char *path, int mode)
{
    if (strstr(path, "/sys/fs/selinux/") != path)
        return __real_access(path, mode);
    return kernel.selinux ? 0 : refuse(ENOENT);
}

int __wrap_mount(const char *source, const char *path, const char *type, unsigned long flags,
                 const void *options)
{
    int code = kernel.mount_errno;
    if (!code && strstr(options, "context="))
        code = kernel.selinux ? kernel.label_errno : EINVAL;
    if (!code && kernel.lacks_noswap && strstr(options, "noswap"))
        code = EINVAL;
    if (code) {
        refusals++;
        return refuse(code);
    }
    snprintf(mounted, sizeof mounted, "%s", (const char *)options);
    return 0;
}

static int mount_on(struct kernel given)
{
    struct err err = {0};
    dev_t device;
    kernel = given;
    mounted[0] = 0;
    refusals = 0;
    return tmpfs_mount(target, "share", &device, &err);
}

// `ending` is all that follows the limits.
static void expect_options(struct kernel given, const char *ending)
{
    assert_int_equal(mount_on(given), 0);
    assert_contains(mounted, "mode=");
    assert_string_equal(strstr(mounted, "mode="), ending);
}

static void without_selinux_no_label_is_tried(void **state)
{
    expect_options((struct kernel){.selinux = false}, "mode=0755,noswap");
    assert_int_equal(refusals, 0);
}

static void under_selinux_pods_may_read_it(void **state)
{
    expect_options((struct kernel){.selinux = true}, "mode=0755," LABEL ",noswap");
}

static void a_refused_label_is_left_out_until_the_policy_takes_it(void **state)
{
    expect_options((struct kernel){.selinux = true, .label_errno = EINVAL}, "mode=0755,noswap");
    expect_options((struct kernel){.selinux = true, .label_errno = EACCES}, "mode=0755,noswap");
    expect_options((struct kernel){.selinux = true}, "mode=0755," LABEL ",noswap");
}

static void another_failure_is_reported(void **state)
{
    assert_int_equal(mount_on((struct kernel){.selinux = true, .mount_errno = ENOMEM}), -ENOMEM);
    assert_int_equal(refusals, 1);
}

// This is last, because the process remembers the refusal.
static void a_kernel_without_noswap_is_asked_once(void **state)
{
    const struct kernel old = {.selinux = true, .lacks_noswap = true};
    expect_options(old, "mode=0755," LABEL);
    expect_options(old, "mode=0755," LABEL);
    assert_int_equal(refusals, 0);
    expect_options((struct kernel){.selinux = true, .lacks_noswap = true, .label_errno = EINVAL},
                   "mode=0755");
}

static int make_target(void **state)
{
    return mkdtemp(target) ? 0 : -1;
}

static int remove_target(void **state)
{
    return rmdir(target);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(without_selinux_no_label_is_tried),
        cmocka_unit_test(under_selinux_pods_may_read_it),
        cmocka_unit_test(a_refused_label_is_left_out_until_the_policy_takes_it),
        cmocka_unit_test(another_failure_is_reported),
        cmocka_unit_test(a_kernel_without_noswap_is_asked_once),
    };
    return cmocka_run_group_tests(tests, make_target, remove_target);
}
