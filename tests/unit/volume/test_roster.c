// What the default store remembers of another pool, and what follows when that file is damaged.
#include "volume_rig.h"

#include <sys/stat.h>

#define ROSTER "state/pools/big.json"

static struct rig rig;

static struct pool *big(void)
{
    struct err err;
    return volumes_pool_named(rig.volumes, "big", &err);
}

// The pool has the volume "v" of the claim ns/data, and its snapshot "s".
static int enter_with_pool(void **state)
{
    static char path[64];
    static struct config_pool pool = {"big", path};
    if (working_dir_enter(state) < 0)
        return -1;
    snprintf(path, sizeof path, "%s/disk", (char *)*state);
    rig = (struct rig){.options.pools = {&pool, 1}};
    rig_open(&rig);
    assert_done(
        rig_create(&rig, (struct volume_spec){"v", json_build(&rig.arena, "{pool: big}"),
                                              .required_bytes = 8192, .owner = {"ns", "data"}}));
    assert_done(rig_snapshot(&rig, "s", "v"));
    rig_close(&rig);
    return 0;
}

static void unplug(void)
{
    assert_int_equal(rename("disk", "unplugged"), 0);
}

static void plug_in(void)
{
    assert_int_equal(rename("unplugged", "disk"), 0);
}

static void assert_items_are_away(void)
{
    const char *pool_name = NULL;
    assert_null(rig_volume(&rig, "v"));
    assert_true(volumes_is_away(rig.volumes, ITEM_VOLUME, "v"));
    assert_true(volumes_is_away(rig.volumes, ITEM_SNAPSHOT, rig_snapshot_id(&rig, "s")));
    assert_string_equal(volumes_absent_claim(rig.volumes, "ns/data", &pool_name), "v");
    assert_string_equal(pool_name, "big");
}

static void the_items_of_an_absent_pool_are_unknown_and_no_others(void **state)
{
    unplug();
    rig_open(&rig);
    assert_items_are_away();
    assert_false(volumes_is_away(rig.volumes, ITEM_VOLUME, "w"));
    assert_false(volumes_is_away(rig.volumes, ITEM_SNAPSHOT, "v"));
    assert_reply(rig_create(&rig, (struct volume_spec){"v", .required_bytes = 8192}), -ENOMEDIUM,
                 "pool big");
    assert_done(rig_create(&rig, (struct volume_spec){"w", .required_bytes = 8192}));
    plug_in();
    rig_look_at_pools(&rig);
    assert_non_null(rig_volume(&rig, "v"));
    assert_false(volumes_is_away(rig.volumes, ITEM_VOLUME, "v"));
    rig_close(&rig);
}

// NOLINTBEGIN(bugprone-suspicious-missing-comma)
static const char *const damaged_texts[] = {
    "",
    "{\"id\": \"0123",
    "null",
    "[]",
    "\"big\"",
    "{}",
    "{\"id\": 7, \"path\": [], \"file\": \"no\", \"volumes\": 3, \"snapshots\": \"s\", \"groups\": "
    "true}",
    "{\"volumes\": {\"a\": {\"id\": \"x\", \"claim\": \"n/c\"}}, \"snapshots\": {\"a\": \"y\"}}",
    "{\"volumes\": [null, 1, \"v\", [], {}, {\"id\": 1}, {\"claim\": \"n/c\"}], \"snapshots\": "
    "[null, {}, 1]}",
    "{\"id\": \"not an id\"}",
};
// NOLINTEND(bugprone-suspicious-missing-comma)

static void a_damaged_roster_never_gives_an_empty_pool_and_is_mended(void **state)
{
    for (size_t i = 0; i < ARRAY_LEN(damaged_texts); i++) {
        put_file(ROSTER, damaged_texts[i]);
        unplug();
        rig_open(&rig);
        assert_false(pool_is_present(big()));
        assert_int_equal(access("disk", F_OK), -1);
        plug_in();
        rig_look_at_pools(&rig);
        if (!rig_volume(&rig, "v"))
            fail_msg("with the roster %s: %s", damaged_texts[i], big()->watch.findings.absence.msg);
        rig_close(&rig);

        unplug();
        rig_open(&rig);
        assert_items_are_away();
        rig_close(&rig);
        plug_in();
    }
}

// Only a roster that says that the pool is empty lets it go.
static void a_pool_that_is_no_longer_configured_stays_known(void **state)
{
    rig.options.pools.count = 0;
    rig_open(&rig);
    assert_items_are_away();
    rig_close(&rig);

    for (size_t i = 0; i < ARRAY_LEN(damaged_texts); i++) {
        put_file(ROSTER, damaged_texts[i]);
        rig_open(&rig);
        if (!big())
            fail_msg("it is forgotten with the roster %s", damaged_texts[i]);
        rig_close(&rig);
        assert_file_has(ROSTER, damaged_texts[i]);
    }

    put_file(
        ROSTER,
        "{\"id\": \"0123456789abcdef\", \"path\": \"/disk\", \"volumes\": [], \"snapshots\": []}");
    rig_open(&rig);
    assert_null(big());
    rig_close(&rig);
    assert_int_equal(access(ROSTER, F_OK), -1);
}

static void other_files_among_the_rosters_are_no_pools(void **state)
{
    static const char *const names[] = {"big.json.new", "default.json", "Big.json", ".json",
                                        "notes"};
    for (size_t i = 0; i < ARRAY_LEN(names); i++)
        put_file(str_join(&rig.arena, "state/pools/", names[i], NULL), "{");
    rig_open(&rig);
    assert_int_equal(rig.volumes->pool_count, 2);
    assert_non_null(rig_volume(&rig, "v"));
    rig_close(&rig);
}

static void a_roster_that_is_right_is_not_written_again(void **state)
{
    struct stat before, after;
    rig_open(&rig);
    auto_close int fd = open(ROSTER, O_RDONLY); // keeps its inode from being used again
    assert_int_equal(fstat(fd, &before), 0);
    rig_look_at_pools(&rig);
    assert_done(rig_create(&rig, (struct volume_spec){"w", .required_bytes = 8192}));
    rig_close(&rig);
    assert_int_equal(stat(ROSTER, &after), 0);
    assert_int_equal(after.st_ino, before.st_ino);
}

#define WITH_POOL(test) cmocka_unit_test_setup_teardown(test, enter_with_pool, working_dir_leave)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_POOL(the_items_of_an_absent_pool_are_unknown_and_no_others),
        WITH_POOL(a_damaged_roster_never_gives_an_empty_pool_and_is_mended),
        WITH_POOL(a_pool_that_is_no_longer_configured_stays_known),
        WITH_POOL(other_files_among_the_rosters_are_no_pools),
        WITH_POOL(a_roster_that_is_right_is_not_written_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
