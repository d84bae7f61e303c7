#include "working_dir.h"

#include "host/pause/readers.h"

#define MOUNT(uid, volume) "/k/pods/" uid "/volumes/kubernetes.io~csi/" volume "/mount"

static void a_note_holds_for_one_volume_of_one_pod(void **state)
{
    assert_false(reader_is_noted(".", MOUNT("a-1", "pv")));
    reader_note(".", MOUNT("a-1", "pv"));
    assert_true(reader_is_noted(".", MOUNT("a-1", "pv")));
    assert_true(reader_is_noted(".", "/moved" MOUNT("a-1", "pv")));
    assert_true(reader_is_noted(".", "/k/pods/a-1/volume-subpaths/pv/main/0"));
    assert_false(reader_is_noted(".", "/k/pods/a-1/volume-subpaths/host-path/main/0"));
    assert_false(reader_is_noted(".", MOUNT("a-1", "pv2")));
    assert_false(reader_is_noted(".", MOUNT("a-2", "pv")));
    reader_forget(".", MOUNT("a-1", "pv"));
    assert_false(reader_is_noted(".", MOUNT("a-1", "pv")));
}

static void what_cannot_be_noted_counts_as_a_writer(void **state)
{
    static const char *const rows[][2] = {
        {".", "/mnt/volume"},
        {".", "/k/plugins/kubernetes.io/csi/volumeDevices/publish/pv/a-1"},
        {"missing", MOUNT("a-1", "pv")},
    };
    for (size_t i = 0; i < ARRAY_LEN(rows); i++) {
        reader_note(rows[i][0], rows[i][1]);
        assert_false(reader_is_noted(rows[i][0], rows[i][1]));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_WORKING_DIR(a_note_holds_for_one_volume_of_one_pod),
        IN_WORKING_DIR(what_cannot_be_noted_counts_as_a_writer),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
