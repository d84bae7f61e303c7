// The order in which one pause freezes and thaws several things. Nothing is really frozen here: the
// freezers only note their calls. tests/soak has real pauses in a guest.

// wrap: freezer_open freezer_freeze freezer_wait freezer_thaw
#include "volume_rig.h"

#include "host/pause/freezer.h"
#include "host/pause/pause.h"

static char calls[512];

static void note(const char *verb, const struct freezer *freezer)
{
    size_t length = strlen(calls);
    snprintf(calls + length, sizeof calls - length, "%s %s, ", verb, freezer->path);
}

int __wrap_freezer_open(struct freezer *freezer, struct err *err)
{
    return str_eq(freezer->path, "gone") ? err_set(err, -ENOENT, "gone") : 0;
}

int __wrap_freezer_freeze(const struct freezer *freezer, struct err *err)
{
    if (str_eq(freezer->path, "busy"))
        return err_set(err, -EBUSY, "busy");
    note("freeze", freezer);
    return 0;
}

int __wrap_freezer_wait(const struct freezer *freezer, int64_t deadline_ms, struct err *err)
{
    if (!freezer->device)
        note("await", freezer);
    return 0;
}

enum thaw_result __wrap_freezer_thaw(const struct freezer *freezer)
{
    note("thaw", freezer);
    return THAW_DONE;
}

static void check(const struct pause_target *targets, size_t count, int code, const char *expected)
{
    struct pause *pause;
    struct err err = {0};
    calls[0] = '\0';
    assert_int_equal(pause_begin("run", targets, count, 60000, &pause, &err), code);
    if (code == 0)
        assert_ok(pause_end(pause, NULL, &err), &err);
    assert_string_equal(calls, expected);
    assert_int_equal(count_entries("run"), 0);
}

static void pods_stop_before_filesystems_and_each_only_once(void **state)
{
    const struct pause_target targets[] = {{"fs1", true, 1}, {"pod1"}, {"gone"},
                                           {"fs2", true, 2}, {"pod2"}, {"pod1"}};
    check(targets, ARRAY_LEN(targets), 0,
          "freeze pod1, freeze pod2, await pod1, await pod2, freeze fs1, freeze fs2, "
          "thaw fs2, thaw fs1, thaw pod2, thaw pod1, ");
}

static void a_failure_leaves_nothing_frozen(void **state)
{
    check((struct pause_target[]){{"fs", true, 1}, {"busy", true, 2}, {"pod"}}, 3, -EBUSY,
          "freeze pod, await pod, freeze fs, thaw fs, thaw pod, ");
    // Unlike a pod, a filesystem that has gone is no reason to go on without it.
    check((struct pause_target[]){{"pod"}, {"gone", true, 1}}, 2, -ENOENT, "");
    check((struct pause_target[]){{"pod"}, {"fs", true, 0}}, 2, -EXDEV, "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_WORKING_DIR(pods_stop_before_filesystems_and_each_only_once),
        IN_WORKING_DIR(a_failure_leaves_nothing_frozen),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
