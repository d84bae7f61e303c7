#include "working_dir.h"

#include "base/str.h"
#include "config/backup.h"
#include "config/config.h"

#define HOUR INT64_C(3600000)

static int load(struct arena *arena, const char *members, struct backup_settings *ret,
                struct err *err)
{
    struct config config;
    put_file("config.yaml", arena_printf(arena, "backup: {%s}\n", members));
    return config_load(arena, "config.yaml", &config, err) < 0
               ? err_code(err)
               : backup_settings_read(arena, config.backup, ret, err);
}

static struct backup_settings settings_of(struct arena *arena, const char *members)
{
    struct backup_settings settings;
    struct err err;
    assert_ok(load(arena, members, &settings, &err), &err);
    return settings;
}

static void the_defaults_are_those_of_the_manual(void **state)
{
    auto_arena struct arena arena = {0};
    const struct backup_settings s = settings_of(&arena, "keep: ~");
    assert_true(!s.repository && !s.password_file && !s.window.length_ms && !s.bytes_per_second);
    assert_true(s.interval_ms == 24 * HOUR && s.overdue_after_ms == 48 * HOUR);
    assert_true(s.check_interval_ms == 168 * HOUR && s.check_percent == 5 && s.keep_last == 7);
    assert_memory_equal(s.keep_periods, ((int64_t[]){7, 4, 6}), sizeof s.keep_periods);
    assert_int_equal(settings_of(&arena, "interval: 1h").overdue_after_ms, 2 * HOUR);
    assert_int_equal(settings_of(&arena, "interval: 1h, window: '01:00-05:00'").overdue_after_ms,
                     48 * HOUR);
    assert_int_equal(settings_of(&arena, "interval: 2d, window: '01:00-05:00'").overdue_after_ms,
                     96 * HOUR);
}

static void every_key_is_read(void **state)
{
    auto_arena struct arena arena = {0};
    const struct backup_settings s = settings_of(
        &arena,
        "repository: 'local:/mnt/usb//', passwordFile: secret, credentialsFile: /c, caFile: /ca, "
        "proxy: 'http://p:1', interval: 6h, overdueAfter: 1d, window: '23:30 - 01:00', "
        "bandwidth: 500Ki, keep: 1, keepDaily: 0, keepWeekly: 2, keepMonthly: 1000, "
        "checkInterval: 2h, checkShare: 100%");
    assert_string_equal(str_join(&arena, s.repository, " ", s.password_file, " ",
                                 s.credentials_file, " ", s.ca_file, " ", s.proxy, NULL),
                        "/mnt/usb secret /c /ca http://p:1");
    assert_true(s.interval_ms == 6 * HOUR && s.overdue_after_ms == 24 * HOUR);
    assert_true(s.window.start_ms == 47 * HOUR / 2 && s.window.length_ms == 3 * HOUR / 2);
    assert_true(s.bytes_per_second == 512000 && s.keep_last == 1);
    assert_memory_equal(s.keep_periods, ((int64_t[]){0, 2, 1000}), sizeof s.keep_periods);
    assert_true(s.check_interval_ms == 2 * HOUR && s.check_percent == 100);
}

static void a_mistake_names_its_key_and_quotes_no_password(void **state)
{
    static const char *const cases[] = {"repository: usb",
                                        "repository: 'sftp:host:/a'",
                                        "repository: 'rest:https://me:hunter2@a/'",
                                        "repository: [/a]",
                                        "passwordFile: a/b",
                                        "caFile: ''",
                                        "proxy: 'https://p'",
                                        "proxy: 'http://me:hunter2@p'",
                                        "interval: 0",
                                        "interval: 24",
                                        "interval: 367d",
                                        "window: '01:00'",
                                        "window: '01:00-01:00'",
                                        "window: '01:00-25:00'",
                                        "window: '01:00-02:00Z'",
                                        "bandwidth: 999",
                                        "bandwidth: -1Mi",
                                        "bandwidth: fast",
                                        "keep: 0",
                                        "keep: 1001",
                                        "keep: 1.5",
                                        "keepDaily: -1",
                                        "keepDaily: 99999999999999999999",
                                        "checkShare: 5",
                                        "checkShare: 101%",
                                        "keep: 1, keep: 2",
                                        "password: hunter2"};
    auto_arena struct arena arena = {0};
    struct backup_settings settings;
    struct err err;
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        if (load(&arena, cases[i], &settings, &err) != -EINVAL)
            fail_msg("accepted %s", cases[i]);
        assert_contains(err.msg, "config.yaml:1: ");
        assert_contains(err.msg, arena_strndup(&arena, cases[i], strcspn(cases[i], ":")));
        assert_null(strstr(err.msg, "hunter2"));
    }
    assert_int_equal(load(&arena, "keepDayly: 1", &settings, &err), -EINVAL);
    assert_contains(err.msg, "did you mean \"keepDaily\"");
}

static void a_later_file_overrides_single_keys(void **state)
{
    auto_arena struct arena arena = {0};
    put_file("config.d/site.yaml", "backup:\n  keep: 3\n  interval:\n");
    const struct backup_settings s = settings_of(&arena, "repository: /a, keep: 9, interval: 1h");
    assert_true(str_eq(s.repository, "/a") && s.keep_last == 3 && s.interval_ms == HOUR);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_WORKING_DIR(the_defaults_are_those_of_the_manual),
        IN_WORKING_DIR(every_key_is_read),
        IN_WORKING_DIR(a_mistake_names_its_key_and_quotes_no_password),
        IN_WORKING_DIR(a_later_file_overrides_single_keys),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
