// The cgroup trees here are plain folders.
#include "working_dir.h"

#include "base/str.h"
#include "host/pause/pod_cgroup.h"

static void the_uid_is_found_in_the_kubelets_paths(void **state)
{
    static const char *const rows[][2] = {
        {"/var/lib/kubelet/pods/1a-2b/volumes/kubernetes.io~csi/pv/mount", "1a-2b"},
        {"/data/pods/k/pods/1a-2b/volume-subpaths/pv/main/0", "1a-2b"},
        {"/k/plugins/kubernetes.io/csi/volumeDevices/publish/pods/1a-2b", "1a-2b"},
        {"/k/plugins/kubernetes.io/csi/volumeDevices/pv/dev/1a-2b", "1a-2b"},
        {"/k/plugins/kubernetes.io/csi/volumeDevices/staging/pv", "none"},
        {"/k/plugins/kubernetes.io/csi/hostpath.csi.orlop/1234/globalmount", "none"},
        {"/k/pods/../volumes/x", "none"},
        {"/k/pods/1a-2b", "none"},
        {"", "none"},
    };
    auto_arena struct arena arena = {0};
    for (size_t i = 0; i < ARRAY_LEN(rows); i++)
        assert_string_equal(str_or(pod_uid_in_path(&arena, rows[i][0]), "none"), rows[i][1]);
}

static void both_drivers_and_all_classes_are_found(void **state)
{
    static const char *const rows[][2] = {
        {"a-1", "root/kubepods/poda-1"},
        {"a-2", "root/kubepods/burstable/poda-2"},
        {"a-3", "root/kubepods.slice/kubepods-poda_3.slice"},
        {"a-4", "root/k.slice/k-kubepods.slice/k-kubepods-besteffort.slice/"
                "k-kubepods-besteffort-poda_4.slice"},
    };
    auto_arena struct arena arena = {0};
    struct err err;
    const char *path = NULL;
    for (size_t i = 0; i < ARRAY_LEN(rows); i++)
        put_file(arena_printf(&arena, "%s/podinner/cgroup.procs", rows[i][1]), "");
    assert_int_equal(pod_cgroup_find(&arena, "root", "a-1", &path, &err), -ENOTSUP);
    assert_contains(err.msg, "cgroup v2");

    put_file("root/cgroup.controllers", "");
    for (size_t i = 0; i < ARRAY_LEN(rows); i++) {
        assert_int_equal(pod_cgroup_find(&arena, "root", rows[i][0], &path, &err), 1);
        assert_string_equal(path, rows[i][1]);
    }
    assert_int_equal(pod_cgroup_find(&arena, "root", "a", &path, &err), 0);
    assert_int_equal(pod_cgroup_find(&arena, "root", "inner", &path, &err), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_uid_is_found_in_the_kubelets_paths),
        IN_WORKING_DIR(both_drivers_and_all_classes_are_found),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
