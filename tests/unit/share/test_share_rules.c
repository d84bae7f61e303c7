#include "working_dir.h"

#include <sys/stat.h>

#include "base/str.h"
#include "share/content.h"
#include "share/decide.h"
#include "share/layout.h"

// Every combination of facts, by a number below FACT_COMBINATIONS.
enum { FACT_COMBINATIONS = 2 * 3 * 4 * 4 * 2 * 2 * 2 };

static unsigned take_digit(unsigned *number, unsigned base)
{
    unsigned digit = *number % base;
    *number /= base;
    return digit;
}

static struct mount_facts facts_numbered(unsigned number)
{
    struct mount_facts facts;
    facts.disabled = take_digit(&number, 2);
    facts.verdict = take_digit(&number, 3);
    facts.share = take_digit(&number, 4);
    facts.backing = take_digit(&number, 4);
    facts.refresh = take_digit(&number, 2);
    facts.filled = take_digit(&number, 2);
    facts.retargeted = take_digit(&number, 2);
    return facts;
}

static void decisions_are_safe_whatever_the_facts(void **state)
{
    for (unsigned number = 0; number < FACT_COMBINATIONS; number++) {
        struct mount_facts facts = facts_numbered(number);
        struct mount_decision decision = mount_decide(&facts);
        bool withdrawn = facts.disabled || facts.verdict == VERDICT_DENIED ||
                         facts.share == PRESENCE_MISSING || facts.share == PRESENCE_UNUSABLE;
        bool pinned = facts.filled && !facts.refresh;
        bool all_good = !facts.disabled && facts.verdict == VERDICT_ALLOWED &&
                        facts.share == PRESENCE_THERE && facts.backing == PRESENCE_THERE;
        assert_int_equal(decision.files == FILES_WRITE, all_good && !pinned);
        if (withdrawn)
            assert_int_equal(decision.files, FILES_CLEAR);
        else if (pinned || facts.backing == PRESENCE_UNKNOWN)
            assert_int_equal(decision.files, FILES_KEEP);
    }
}

// Mounts outlive an upgrade or a rollback, so this text is a stored format.
static void a_use_survives_in_its_mounts_source(void **state)
{
    auto_arena struct arena arena = {0};
    const char *source = "orlop-share/sharedConfigMap/ca/team/builder/web-0/1234-abcd/pinned";
    struct share_use use;
    assert_true(share_use_decode(&arena, source, &use));
    assert_int_equal(use.user.type, SHARE_CONFIG_MAP);
    assert_string_equal(use.user.namespace, "team");
    assert_string_equal(use.user.account, "builder");
    assert_false(use.refresh);
    assert_string_equal(share_use_encode(&arena, &use), source);

    assert_true(share_use_decode(&arena, arena_printf(&arena, "%s/later", source), &use));
    assert_false(use.refresh);
    const char *others[] = {"tmpfs", "", "orlop-share/", "orlop-share/sharedSecret/a/b/c/d/e",
                            "orlop-share/sharedLater/a/b/c/d/e/refresh"};
    for (size_t i = 0; i < ARRAY_LEN(others); i++)
        assert_false(share_use_decode(&arena, others[i], &use));
}

static int decode(const char *text_values, const char *base64_values, struct share_content **ret,
                  struct err *err)
{
    const struct backing_object object = {
        {.key = "team/ca", .namespace = "team", .name = "ca"}, text_values, base64_values};
    return share_content_new(&object, ret, err);
}

// No real API server stores these.
static void a_key_is_never_a_path(void **state)
{
    const char *keys[] = {"", ".", "..", "..data", "../up", "a/b", "/etc/passwd", "a b", "é"};
    for (size_t i = 0; i < ARRAY_LEN(keys); i++) {
        auto_free char *values = xprintf("{\"good\": \"AA==\", \"%s\": \"AA==\"}", keys[i]);
        struct share_content *content;
        struct err err = {0};
        assert_int_equal(decode(values, NULL, &content, &err), -EINVAL);
        assert_int_equal(decode(NULL, values, &content, &err), -EINVAL);
        assert_contains(err.msg, "cannot be a file's name");
    }
}

static void errors_hold_no_value(void **state)
{
    const char *broken[] = {"{\"key\": \"hunter2!\"}", "{\"key\": hunter2}", "\"hunter2\""};
    for (size_t i = 0; i < ARRAY_LEN(broken); i++) {
        struct share_content *content;
        struct err err = {0};
        assert_int_equal(decode(NULL, broken[i], &content, &err), -EINVAL);
        assert_null(strstr(err.msg, "hunter2"));
    }
}

static int write_values(const char *text_values, const char *base64_values)
{
    struct share_content *content = NULL;
    struct err err = {0};
    assert_ok(decode(text_values, base64_values, &content, &err), &err);
    auto_close int fd = dir_open(AT_FDCWD, "volume", &err);
    int r = layout_write(fd, content, &err);
    share_content_drop(content);
    return r;
}

static void assert_file(const char *path, const char *text)
{
    auto_buf struct buf found = {0};
    struct err err = {0};
    assert_ok(file_read(AT_FDCWD, path, 100, &found, &err), &err);
    assert_string_equal(buf_text(&found), text);
}

static size_t count_entries(void)
{
    auto_arena struct arena arena = {0};
    struct err err = {0};
    const char **names = NULL;
    assert_ok(dir_list(AT_FDCWD, "volume", &arena, &names, &err), &err);
    return strv_length(names);
}

static void a_failed_write_keeps_the_old_version(void **state)
{
    assert_int_equal(mkdir("volume", 0700), 0);
    assert_int_equal(write_values("{\"key\": \"old\"}", "{\"empty\": null}"), 0);
    assert_int_equal(write_values("{\"key\": \"new\"}", "{\"key\": \"AA==\"}"), -EEXIST);
    assert_file("volume/key", "old");
    assert_file("volume/empty", "");
    assert_int_equal(count_entries(), 4);
}

static void leftovers_go_and_no_link_is_followed(void **state)
{
    put_file("outside/key", "precious");
    put_file("volume/..2020_half_written/key", "junk");
    assert_int_equal(symlink("../outside", "volume/..data"), 0);
    assert_int_equal(symlink("../outside", "volume/..data_tmp"), 0);
    assert_int_equal(symlink("../outside", "volume/stray"), 0);
    assert_int_equal(write_values("{\"key\": \"new\"}", NULL), 0);
    assert_file("volume/key", "new");
    assert_int_equal(count_entries(), 3);

    struct err err = {0};
    auto_close int fd = dir_open(AT_FDCWD, "volume", &err);
    assert_int_equal(layout_origin(fd), share_origin("team", "ca"));
    assert_int_equal(symlink("../outside", "volume/stray"), 0);
    assert_ok(layout_clear(fd, &err), &err);
    assert_int_equal(count_entries(), 0);
    assert_int_equal(layout_origin(fd), 0);
    assert_file("outside/key", "precious");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(decisions_are_safe_whatever_the_facts),
        cmocka_unit_test(a_use_survives_in_its_mounts_source),
        cmocka_unit_test(a_key_is_never_a_path),
        cmocka_unit_test(errors_hold_no_value),
        IN_WORKING_DIR(a_failed_write_keeps_the_old_version),
        IN_WORKING_DIR(leftovers_go_and_no_link_is_followed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
