// Which work may wait for which: readers, the trash, walks and copies that hold a volume's mounts.
#include "volume_rig.h"

#include "tree/usage.h"
#include "volume/state.h"
#include "volume/transfer.h"

// wrap: trash_empty tree_measure

static struct rig rig;
static pthread_mutex_t hindrance = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool trash_is_slow;
static _Atomic ino_t huge_folder;
static atomic_uint hindered;

static void wait_for_test(void)
{
    hindered++;
    pthread_mutex_lock(&hindrance);
    pthread_mutex_unlock(&hindrance);
}

int __real_trash_empty(const struct store *store, const atomic_bool *cancel, struct err *err);
int __wrap_trash_empty(const struct store *store, const atomic_bool *cancel, struct err *err)
{
    if (trash_is_slow)
        wait_for_test();
    return __real_trash_empty(store, cancel, err);
}

int __real_tree_measure(int fd, const atomic_bool *cancel, struct tree_usage *ret, struct err *err);
int __wrap_tree_measure(int fd, const atomic_bool *cancel, struct tree_usage *ret, struct err *err)
{
    struct stat folder;
    if (fstat(fd, &folder) == 0 && folder.st_ino == huge_folder)
        wait_for_test();
    return __real_tree_measure(fd, cancel, ret, err);
}

#define RUN_UNTIL(condition)                                                                       \
    for (int waits = 0; uv_run(&rig.loop, UV_RUN_NOWAIT), !(condition); waits++, usleep(1000))     \
    assert_true(waits < 60000)

static int set_up(void **state)
{
    rig = (struct rig){0};
    trash_is_slow = false;
    huge_folder = hindered = 0;
    int r = working_dir_enter(state);
    rig_open(&rig);
    return r;
}

static int tear_down(void **state)
{
    rig_close(&rig);
    return working_dir_leave(state);
}

static void create(const char *name)
{
    assert_done(rig_create(&rig, (struct volume_spec){.name = name, .required_bytes = 4 * MIB}));
}

static void measured(void *reply, const struct volume_usage *usage, const struct err *err)
{
    reply_done(reply, NULL, err);
}

static void usage_does_not_wait_for_the_trash(void **state)
{
    struct reply deleted, usage = {0};
    create("old");
    create("v");
    pthread_mutex_lock(&hindrance);
    trash_is_slow = true;
    volume_delete(rig.volumes, "old", into(&deleted));
    RUN_UNTIL(hindered);
    volume_measure(rig.volumes, "v", NULL, measured, &usage);
    RUN_UNTIL(usage.calls);
    pthread_mutex_unlock(&hindrance);
    rig_run(&rig);
    assert_done(usage);
}

static void usage_does_not_wait_for_another_volumes_walk(void **state)
{
    struct reply slow[8] = {0}, usage = {0};
    struct stat folder;
    create("huge");
    create("v");
    assert_int_equal(stat("state/volumes/huge/data", &folder), 0);
    pthread_mutex_lock(&hindrance);
    huge_folder = folder.st_ino;
    volume_measure(rig.volumes, "huge", NULL, measured, &slow[0]);
    for (size_t i = 1; i < ARRAY_LEN(slow); i++)
        volume_measure(rig.volumes, "huge", arena_printf(&rig.arena, "/pod-%zu", i), measured,
                       &slow[i]);
    RUN_UNTIL(hindered);
    volume_measure(rig.volumes, "v", NULL, measured, &usage);
    RUN_UNTIL(usage.calls);
    pthread_mutex_unlock(&hindrance);
    rig_run(&rig);
    assert_done(usage);
    assert_done(slow[0]);
    assert_int_equal(slow[ARRAY_LEN(slow) - 1].calls, 1);
}

static void mounts_that_wait_for_copies_hold_up_no_other_volume(void **state)
{
    struct reply blocked[12], other;
    pthread_mutex_t *gates[ARRAY_LEN(blocked)];
    auto_free char *here = realpath(".", NULL);
    const char *path = arena_printf(&rig.arena, "%s/absent", here);
    for (size_t i = 0; i < ARRAY_LEN(blocked); i++)
        create(arena_printf(&rig.arena, "v%zu", i));
    for (size_t i = 0; i < ARRAY_LEN(blocked); i++) {
        const char *id = arena_printf(&rig.arena, "v%zu", i);
        gates[i] = &item_find(rig.volumes, ITEM_VOLUME, id)->mount_gate;
        pthread_mutex_lock(gates[i]);
        volume_unstage(rig.volumes, id, path, into(&blocked[i]));
    }
    volume_create(rig.volumes, &(struct volume_spec){.name = "other", .required_bytes = MIB},
                  into(&other));
    RUN_UNTIL(other.calls);
    for (size_t i = 0; i < ARRAY_LEN(blocked); i++) {
        assert_int_equal(blocked[i].calls, 0);
        pthread_mutex_unlock(gates[i]);
    }
    rig_run(&rig);
    assert_done(other);
    for (size_t i = 0; i < ARRAY_LEN(blocked); i++)
        assert_int_equal(blocked[i].calls, 1);
}

static void delete_and_sweep(const char *snapshot)
{
    struct reply deleted;
    snapshot_delete(rig.volumes, rig_snapshot_id(&rig, snapshot), into(&deleted));
    RUN_UNTIL(deleted.calls && !rig.volumes->pool.sweep.running);
    assert_done(deleted);
}

// The reader has the snapshot itself, or a copy of the volume that shares the snapshot's files.
static void check_space_held_by_reader(enum item_kind kind)
{
    create("v");
    create("unrelated");
    assert_int_equal(system("head -c 1000000 /dev/urandom >state/volumes/v/data/file"), 0);
    assert_done(rig_snapshot(&rig, "read", "v"));
    assert_done(rig_snapshot(&rig, "other", "unrelated"));

    int ends[2];
    assert_int_equal(pipe2(ends, O_NONBLOCK), 0);
    struct transfer transfer = {0};
    struct reply exported;
    const struct export_spec spec = {.kind = kind,
                                     .id =
                                         kind == ITEM_VOLUME ? "v" : rig_snapshot_id(&rig, "read"),
                                     .fd = ends[1],
                                     .manifest = json_new(&rig.arena, JSON_OBJECT)};
    item_export(rig.volumes, &spec, &transfer, into(&exported));
    RUN_UNTIL(str_eq(transfer.phase, "writing"));
    delete_and_sweep("other");
    assert_false(volumes_sweeping(rig.volumes));
    delete_and_sweep("read");
    assert_int_equal(exported.calls, 0);

    while (count_entries("state/trash") + count_entries("state/incoming") > 0) {
        static char sink[1 << 16];
        assert_true(volumes_sweeping(rig.volumes));
        if (read(ends[0], sink, sizeof sink) < 0)
            usleep(1000);
        uv_run(&rig.loop, UV_RUN_NOWAIT);
    }
    rig_run(&rig);
    assert_done(exported);
    assert_false(volumes_sweeping(rig.volumes));
    close(ends[0]);
    close(ends[1]);
}

static void a_deleted_snapshot_is_coming_back_while_it_is_exported(void **state)
{
    check_space_held_by_reader(ITEM_SNAPSHOT);
}

static void a_deleted_snapshot_is_coming_back_while_its_volume_is_exported(void **state)
{
    check_space_held_by_reader(ITEM_VOLUME);
}

#define WITH_RIG(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_RIG(usage_does_not_wait_for_the_trash),
        WITH_RIG(usage_does_not_wait_for_another_volumes_walk),
        WITH_RIG(mounts_that_wait_for_copies_hold_up_no_other_volume),
        WITH_RIG(a_deleted_snapshot_is_coming_back_while_it_is_exported),
        WITH_RIG(a_deleted_snapshot_is_coming_back_while_its_volume_is_exported),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
