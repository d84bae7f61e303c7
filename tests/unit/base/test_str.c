// Strings, error messages and log lines.
#include "unit.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "base/str.h"

static void null_counts_as_empty(void **state)
{
    assert_true(str_eq(NULL, ""));
    assert_false(str_eq(NULL, "a"));
    assert_string_equal(str_or("", "other"), "other");
    assert_null(str_after(NULL, "a"));
    assert_null(str_after("a", "ab"));
    assert_string_equal(str_after("ab", "a"), "b");
    assert_true(str_ends_with("a.yaml", ".yaml"));
    assert_false(str_ends_with("ml", ".yaml"));
    assert_false(str_ends_with(NULL, "a"));
    assert_int_equal(strv_length(NULL), 0);
    assert_false(strv_contains(NULL, "a"));
    assert_true(strv_contains((const char *[]){"a", "b", NULL}, "b"));
}

static void misspellings_find_their_word(void **state)
{
    static const char *const words[] = {"stateDir", "status", "socket", "run", NULL};
    static const char *const cases[][2] = {
        {"STATEDIR", "stateDir"},
        {"state-dir", "stateDir"},
        {"stauts", "status"},
        {"sokcet", "socket"},
        {"rn", "run"},
        {"banana", NULL},
        {"", NULL},
        {NULL, NULL},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++)
        if (!str_eq(str_nearest(cases[i][0], words), cases[i][1]))
            fail_msg("\"%s\" gave %s", cases[i][0], str_nearest(cases[i][0], words));
    auto_free char *long_word = xprintf("%0500d", 0);
    assert_null(str_nearest(long_word, words));
}

static void errors_gather_context(void **state)
{
    struct err err = {0};
    errno = ENOSPC;
    assert_int_equal(err_sys(&err, "write %s", "record"), -ENOSPC);
    assert_int_equal(err_wrap(&err, "create %s", "v1"), -ENOSPC);
    assert_string_equal(err.msg, "create v1: write record: No space left on device");
    assert_int_equal(err_set(&err, -EINVAL, "(%.6s)", err.msg), -EINVAL);
    assert_string_equal(err.msg, "(create)");
    assert_int_equal(err_wrap(&err, "%01000d", 0), -EINVAL);
    assert_int_equal(strlen(err.msg), sizeof err.msg - 1);
}

static void text_cannot_forge_a_log_line(void **state)
{
    auto_close int capture = memfd_create("log", 0), original = dup(STDERR_FILENO);
    dup2(capture, STDERR_FILENO);
    log_setup(LOG_LEVEL_INFO, true);
    log_debug("too verbose");
    log_warn("claim %s", "é\n<3>forged\x1b[2J");
    dup2(original, STDERR_FILENO);
    char text[100] = "";
    assert_true(pread(capture, text, sizeof text - 1, 0) > 0);
    assert_string_equal(text, "<4>claim é\\x0a<3>forged\\x1b[2J\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(null_counts_as_empty),
        cmocka_unit_test(misspellings_find_their_word),
        cmocka_unit_test(errors_gather_context),
        cmocka_unit_test(text_cannot_forge_a_log_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
