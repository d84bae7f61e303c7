#include "unit.h"

#include "backup/selection.h"
#include "base/str.h"

#define OWN(number, time, name, ...)                                                               \
    {                                                                                              \
        .id = {{number}}, .time_ns = (time), .path = "/" name, .claim = (name), __VA_ARGS__        \
    }
#define OLD .store = "old", .node = "edge"
#define FOREIGN(number, time, host, where)                                                         \
    {                                                                                              \
        .id = {{number}}, .time_ns = (time), .store = (host), .path = (where)                      \
    }

// In the catalog's order. The first byte of an id stands for the backup.
// clang-format off
static const struct backup backups[] = {
    OWN(1, 50, "shop/db", OLD, .lacks_members = true),
    OWN(2, 50, "lab/new", OLD, .lacks_members = true),
    OWN(3, 40, "shop/db", OLD),
    OWN(4, 30, "shop2/tmp", OLD, .gone_ns = 45),
    OWN(5, 30, "shop2/tmp", OLD),
    OWN(6, 20, "shop/web", OLD),
    OWN(7, 10, "shop/db", OLD),
    OWN(8, 60, "shop/db", .store = "rebuilt", .node = "edge"),
    FOREIGN(9, 30, "server", "/srv/webdb"),
    FOREIGN(10, 20, "server", "/srv/db"),
    FOREIGN(11, 10, "server", "/srv/db"),
    {.id = {{11, 0, 0, 0, 1}}, .store = "twin", .path = "/"},
};
// clang-format on
enum { OF_OLD_STORE = 7 };

// The chosen backups, or the error's message.
static const char *chosen(struct arena *arena, size_t count, struct backup_query query)
{
    const struct catalog catalog = {.items = {(char *)backups, count * sizeof *backups}};
    auto_buf struct buf out = {0};
    struct err err;
    query.at_ns = query.at_ns ? query.at_ns : INT64_MAX;
    query.claims = query.claims ? query.claims : (const char *[]){NULL};
    if (backups_select(&catalog, &query, &out, &err) < 0)
        return arena_strdup(arena, err.msg);
    const char *text = "";
    for (size_t i = 0; i < out.length / sizeof(struct chosen_backup); i++) {
        const struct chosen_backup *each = (struct chosen_backup *)out.data + i;
        text = arena_printf(arena, "%s%s%d %s%s", text, i ? ", " : "", each->backup->id.bytes[0],
                            str_or(each->claim, "-"), each->has_gone ? " gone" : "");
    }
    return text;
}

#define CLAIMS(...)                                                                                \
    .claims = (const char *[])                                                                     \
    {                                                                                              \
        __VA_ARGS__, NULL                                                                          \
    }
#define FROM_ONE(...) chosen(&arena, OF_OLD_STORE, (struct backup_query){__VA_ARGS__})
#define FROM_ALL(...) chosen(&arena, ARRAY_LEN(backups), (struct backup_query){__VA_ARGS__})

static void each_claim_gets_its_newest_backup_of_a_whole_group(void **state)
{
    auto_arena struct arena arena = {0};
    assert_string_equal(FROM_ONE(), "3 shop/db, 4 shop2/tmp gone, 6 shop/web, 2 lab/new");
    assert_string_equal(FROM_ONE(.namespace = "shop"), "3 shop/db, 6 shop/web");
    assert_string_equal(FROM_ONE(CLAIMS("shop/web", "lab/new")), "6 shop/web, 2 lab/new");
    assert_contains(FROM_ONE(CLAIMS("shop/d", "shop/web")), "no backup of shop/d;");
    assert_contains(FROM_ONE(.namespace = "sho"), "no backup of sho;");
}

static void a_deleted_claim_comes_back_by_name_or_from_before_it_went(void **state)
{
    auto_arena struct arena arena = {0};
    assert_string_equal(FROM_ONE(CLAIMS("shop2/tmp")), "4 shop2/tmp");
    assert_string_equal(FROM_ONE(.namespace = "shop2"), "4 shop2/tmp");
    assert_string_equal(FROM_ONE(.at_ns = 44), "3 shop/db, 4 shop2/tmp, 6 shop/web");
    assert_string_equal(FROM_ONE(.at_ns = 45), "3 shop/db, 4 shop2/tmp gone, 6 shop/web");
}

static void a_time_includes_its_own_instant(void **state)
{
    auto_arena struct arena arena = {0};
    assert_string_equal(FROM_ONE(.at_ns = 40, CLAIMS("shop/db")), "3 shop/db");
    assert_string_equal(FROM_ONE(.at_ns = 39, CLAIMS("shop/db")), "7 shop/db");
    assert_contains(FROM_ONE(.at_ns = 9), "no backup of any claim that early");
}

static void the_store_is_never_guessed(void **state)
{
    auto_arena struct arena arena = {0};
    assert_contains(chosen(&arena, 0, (struct backup_query){0}), "has no backup");
    assert_contains(FROM_ALL(), "several stores");
    assert_contains(FROM_ALL(.from = "edge"), "rebuilt (node edge, last 1970");
    assert_contains(FROM_ALL(.from = "ol"), "no such store");
    assert_string_equal(FROM_ALL(.from = "rebuilt"), "8 shop/db");
    assert_string_equal(FROM_ONE(.from = "edge", CLAIMS("shop/db")), "3 shop/db");
}

static void an_id_needs_eight_digits_that_no_other_has(void **state)
{
    auto_arena struct arena arena = {0};
    assert_string_equal(FROM_ALL(.id = "01000000"), "1 shop/db");
    assert_string_equal(FROM_ALL(.id = "09000000", CLAIMS("a/b")), "9 a/b");
    assert_contains(FROM_ALL(.id = "0100000"), "there is no backup");
    assert_contains(FROM_ALL(.id = "0b000000"), "give more digits");
    assert_string_equal(FROM_ALL(.id = "0b00000001"), "11 -");
}

static void a_foreign_backup_is_found_by_the_end_of_its_path_or_as_the_only_path(void **state)
{
    auto_arena struct arena arena = {0};
    assert_string_equal(FROM_ALL(.from = "server", CLAIMS("a/db")), "10 a/db");
    assert_contains(FROM_ALL(.from = "server", CLAIMS("a/x")), "several paths");
    assert_contains(FROM_ALL(.from = "server", .at_ns = 20, CLAIMS("a/x")), "several paths");
    assert_string_equal(FROM_ALL(.from = "server", .at_ns = 19, CLAIMS("a/db")), "11 a/db");
    assert_string_equal(FROM_ALL(.from = "twin", CLAIMS("a/x")), "11 a/x");
    assert_contains(FROM_ALL(.from = "server", .at_ns = 9, CLAIMS("a/db")), "no backup that early");
    assert_contains(FROM_ALL(.from = "server", CLAIMS("a/db", "a/webdb")), "one at a time");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_claim_gets_its_newest_backup_of_a_whole_group),
        cmocka_unit_test(a_deleted_claim_comes_back_by_name_or_from_before_it_went),
        cmocka_unit_test(a_time_includes_its_own_instant),
        cmocka_unit_test(the_store_is_never_guessed),
        cmocka_unit_test(an_id_needs_eight_digits_that_no_other_has),
        cmocka_unit_test(a_foreign_backup_is_found_by_the_end_of_its_path_or_as_the_only_path),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
