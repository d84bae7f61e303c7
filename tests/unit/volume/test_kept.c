// Kept items and changes of several renames, in the cases that the crash points do not reach: a
// disk that stays broken, a hand in the store, and a shutdown.
// wrap: renameat
#include "volume_rig.h"

#include "base/log.h"
#include "store/moves.h"
#include "volume/transfer.h"

static struct rig rig = {.options.keep_deleted_ms = 3600 * 1000};
// Renames of items fail with this code once so many more have been made; a negative count never.
static atomic_int renames_left = -1, rename_code;

int __real_renameat(int from_fd, const char *from, int to_fd, const char *to);

int __wrap_renameat(int from_fd, const char *from, int to_fd, const char *to)
{
    if (strchr(to, '/') && renames_left == 0) {
        errno = rename_code;
        return -1;
    }
    renames_left -= strchr(to, '/') && renames_left > 0;
    return __real_renameat(from_fd, from, to_fd, to);
}

static void fail_renames_after(int count, int code)
{
    renames_left = count;
    rename_code = code;
}

#define FINISH(call)                                                                               \
    ({                                                                                             \
        struct reply reply;                                                                        \
        call;                                                                                      \
        rig_run(&rig);                                                                             \
        reply;                                                                                     \
    })

static const char *const volume_ids[] = {"v", "w", NULL};

static const char **member_ids(void)
{
    return strv_copy(&rig.arena, (const char *[]){rig_snapshot_id(&rig, "g-v"),
                                                  rig_snapshot_id(&rig, "g-w"), NULL});
}

static void create(const char *name)
{
    assert_done(
        rig_create(&rig, (struct volume_spec){name, .required_bytes = MIB, .owner.name = name}));
}

// The volumes hold "later", and their group "earlier".
static void open_with_group(void)
{
    fail_renames_after(-1, 0);
    rig_open(&rig);
    create("v");
    create("w");
    create("other");
    put_file("state/volumes/v/data/file", "earlier");
    put_file("state/volumes/w/data/file", "earlier");
    const struct group_spec group = {"g", volume_ids, volume_ids,
                                     json_build(&rig.arena, "{consistency: best-effort}")};
    assert_done(FINISH(group_create(rig.volumes, &group, into(&reply))));
    put_file("state/volumes/v/data/file", "later");
    put_file("state/volumes/w/data/file", "later");
}

static struct reply roll_back(void)
{
    struct transfer transfer = {.cancel = NULL};
    return FINISH(
        volumes_roll_back(rig.volumes, volume_ids, member_ids(), &transfer, into(&reply)));
}

static struct reply use(const char *id)
{
    return FINISH(volume_release(rig.volumes, id, into(&reply)));
}

static void assert_volumes_hold(const char *text)
{
    assert_file_has("state/volumes/v/data/file", text);
    assert_file_has("state/volumes/w/data/file", text);
}

static void names_give_back_their_deletion(void **state)
{
    auto_arena struct arena arena = {0};
    struct deletion_stamp stamp;
    enum kept_kind kind;
    const char *path =
        kept_path(&arena, &(struct deletion_stamp){5, 1767225600, 2}, KEPT_REPLACED_DATA, "a_1.b");
    assert_string_equal(path, "deleted/000000000000005_1767225600_2_replaced_a_1.b");
    assert_string_equal(kept_name_parse(str_after(path, "deleted/"), &stamp, &kind), "a_1.b");
    assert_true(stamp.running_ms == 5 && stamp.wall_seconds == 1767225600 && stamp.item_count == 2);
    assert_int_equal(kind, KEPT_REPLACED_DATA);
    assert_string_equal(kept_name_parse("1_1000000000000000_1_snapshot_s", &stamp, &kind), "s");
    assert_int_equal(stamp.wall_seconds, INT64_MAX / 1000000000);

    static const char *const others[] = {"",
                                         "lost+found",
                                         "1_2_volume_v",
                                         "1_2_3_volume_",
                                         "1_2_3_tape_v",
                                         "-1_2_3_volume_v",
                                         "1__3_volume_v",
                                         "99999999999999999999_2_3_volume_v"};
    for (size_t i = 0; i < ARRAY_LEN(others); i++)
        assert_null(kept_name_parse(others[i], &stamp, &kind));
}

static void half_a_rollback_is_out_of_use_until_it_is_taken_back(void **state)
{
    open_with_group();
    fail_renames_after(1, EROFS);
    assert_reply(roll_back(), -EROFS, "move");
    assert_file_has("state/volumes/v/data/file", "earlier");
    assert_reply(use("v"), -EROFS, "an earlier change");
    assert_done(use("other"));

    fail_renames_after(-1, 0);
    assert_done(use("w"));
    assert_volumes_hold("later");
    assert_int_equal(count_entries("state/incoming") + count_entries("state/deleted"), 0);
    rig_close(&rig);
}

static void what_a_start_cannot_finish_is_out_of_use_until_the_next(void **state)
{
    open_with_group();
    fail_renames_after(1, EROFS);
    assert_reply(roll_back(), -EROFS, "move");
    rig_close(&rig);
    rig_open(&rig);
    fail_renames_after(-1, 0);
    assert_reply(use("w"), -EUCLEAN, "restart Orlop");
    assert_reply(FINISH(snapshots_delete_undoably(rig.volumes, member_ids(), into(&reply))),
                 -EUCLEAN, "restart Orlop");
    assert_done(use("other"));
    rig_close(&rig);

    rig_open(&rig);
    assert_volumes_hold("earlier");
    assert_done(FINISH(rig_undo_rollback(&rig, "w", into(&reply))));
    assert_volumes_hold("later");
    rig_close(&rig);
}

static void a_damaged_list_of_moves_holds_up_nothing(void **state)
{
    open_with_group();
    static const char *const texts[] = {"", "{\"a\":1}", "[7,{\"from\":\"volumes/v\"}]"};
    for (size_t i = 0; i < ARRAY_LEN(texts); i++) {
        rig_close(&rig);
        put_file("state/incoming/moves.json", texts[i]);
        rig_open(&rig);
        assert_int_equal(count_entries("state/incoming") + count_entries("state/trash"), 0);
        assert_volumes_hold("later");
    }
    assert_done(roll_back());
    rig_close(&rig);
}

static void a_group_goes_although_a_member_was_removed_by_hand(void **state)
{
    open_with_group();
    const char *path = str_join(&rig.arena, "state/snapshots/", member_ids()[1], NULL);
    assert_int_equal(rename(path, "elsewhere"), 0);
    assert_done(FINISH(snapshots_delete_undoably(rig.volumes, member_ids(), into(&reply))));
    assert_null(*volumes_list(rig.volumes, ITEM_SNAPSHOT, &rig.arena));
    assert_int_equal(rig.volumes->kept.count, 1);
    assert_string_equal(rig_kept(&rig)[0]->record->id, member_ids()[0]);

    assert_int_equal(rename("state/deleted", "removed"), 0);
    assert_done(FINISH(kept_erase(rig.volumes, rig_kept(&rig), into(&reply))));
    assert_done(FINISH(volume_delete_undoably(rig.volumes, "v", into(&reply))));
    assert_int_equal(count_entries("state/deleted"), 1);
    rig_close(&rig);
}

static void a_group_is_erased_if_there_is_no_room_to_keep_it(void **state)
{
    open_with_group();
    fail_renames_after(0, ENOSPC);
    assert_done(FINISH(snapshots_delete_undoably(rig.volumes, member_ids(), into(&reply))));
    assert_int_equal(count_entries("state/snapshots") + count_entries("state/trash"), 0);
    assert_null(*rig_kept(&rig));
    rig_close(&rig);
}

static void an_undo_gives_a_volume_nothing_of_an_earlier_one_with_its_id(void **state)
{
    open_with_group();
    assert_done(roll_back());
    assert_done(FINISH(volume_delete(rig.volumes, "v", into(&reply))));
    create("v");
    assert_reply(FINISH(rig_undo_rollback(&rig, "v", into(&reply))), -ENOENT, "an earlier volume");
    assert_int_equal(count_entries("state/volumes/v/data"), 0);
    rig_close(&rig);
}

static void count_call(void *calls)
{
    ++*(int *)calls;
}

static void a_shutdown_may_come_at_any_turn_of_the_keepers_round(void **state)
{
    open_with_group();
    assert_done(roll_back());
    int turns = 0;
    for (bool is_over = false; !is_over; turns++) {
        int calls = 0;
        // With this reserve the round measures, gives up items and waits for their space.
        rig.volumes->pools->settings.reserve.bytes = INT64_C(1) << 50;
        rig_start_keeper(&rig, count_call, &calls);
        for (int i = 0; i < turns; i++)
            uv_run(&rig.loop, UV_RUN_ONCE);
        is_over = calls || !uv_loop_alive(&rig.loop);
        rig_close(&rig);
        assert_int_equal(calls, 1);
        rig_open(&rig);
        if (!*rig_kept(&rig))
            assert_done(roll_back());
        assert_int_equal(rig.volumes->kept.count, 2);
    }
    assert_true(turns > 2);
    rig_close(&rig);
}

int main(void)
{
    log_setup(LOG_LEVEL_ERROR, false);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_give_back_their_deletion),
        IN_WORKING_DIR(half_a_rollback_is_out_of_use_until_it_is_taken_back),
        IN_WORKING_DIR(what_a_start_cannot_finish_is_out_of_use_until_the_next),
        IN_WORKING_DIR(a_damaged_list_of_moves_holds_up_nothing),
        IN_WORKING_DIR(a_group_goes_although_a_member_was_removed_by_hand),
        IN_WORKING_DIR(a_group_is_erased_if_there_is_no_room_to_keep_it),
        IN_WORKING_DIR(an_undo_gives_a_volume_nothing_of_an_earlier_one_with_its_id),
        IN_WORKING_DIR(a_shutdown_may_come_at_any_turn_of_the_keepers_round),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
