// Which work may wait for which: readers, the trash, walks and copies that hold a volume's mounts.
#include "volume_rig.h"

#include <pthread.h>

#include "tree/usage.h"
#include "volume/operation.h"
#include "volume/transfer.h"

// wrap: trash_empty tree_measure

static struct rig rig;
static pthread_mutex_t hindrance = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool trash_is_slow;
static _Atomic ino_t huge_folder;
static atomic_uint hindered;
static size_t threads_at_start;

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
    huge_folder = 0;
    hindered = 0;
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

static int begin_nothing(struct operation *operation, struct err *err)
{
    return 0;
}

static int hold_mounts_for_test(struct operation *operation, struct err *err)
{
    if (operation_hold_mounts(operation, err) < 0)
        return err_code(err);
    wait_for_test();
    operation_release_mounts(operation);
    return 0;
}

static const struct operation_type cutting = {"cut", sizeof(struct operation), begin_nothing,
                                              hold_mounts_for_test, NULL};

static const char *nth_volume(size_t index)
{
    return arena_printf(&rig.arena, "v%zu", index);
}

// One copy of the volumes v0, v1, ..., which holds their mounts until the test releases it.
static void start_cut(size_t volumes, struct reply *reply)
{
    struct operation *operation =
        operation_new(rig.volumes, &cutting, (struct lock){ITEM_VOLUME, "v0", ACCESS_COPY});
    for (size_t i = 1; i < volumes; i++)
        operation_add_lock(operation, (struct lock){ITEM_VOLUME, nth_volume(i), ACCESS_COPY});
    operation->inputs = arena_printf(&operation->arena, "%p", (void *)reply);
    operation->lane = JOB_LONG;
    operation_start(operation, (struct waiter){.for_record = into(reply)});
}

static void mounts_that_wait_for_copies_hold_up_no_other_volume(void **state)
{
    struct reply blocked[12], cut, other, bound;
    auto_free char *here = realpath(".", NULL);
    const char *path = arena_printf(&rig.arena, "%s/absent", here);
    for (size_t i = 0; i < ARRAY_LEN(blocked); i++)
        create(nth_volume(i));
    pthread_mutex_lock(&hindrance);
    start_cut(ARRAY_LEN(blocked), &cut);
    RUN_UNTIL(hindered);

    for (size_t i = 0; i < ARRAY_LEN(blocked); i++)
        volume_unstage(rig.volumes, nth_volume(i), path, into(&blocked[i]));
    volume_create(rig.volumes, &(struct volume_spec){.name = "other", .required_bytes = MIB},
                  into(&other));
    volume_bind(rig.volumes, "v0", &(struct record_owner){.name = "claim"}, "pv", into(&bound));
    RUN_UNTIL(other.calls && bound.calls);
    // Only this thread and the copy's are left once the idle workers have ended.
    RUN_UNTIL(count_entries("/proc/self/task") == threads_at_start + 1);
    for (size_t i = 0; i < ARRAY_LEN(blocked); i++)
        assert_int_equal(blocked[i].calls, 0);
    pthread_mutex_unlock(&hindrance);
    rig_run(&rig);
    assert_done(cut);
    assert_done(other);
    assert_done(bound);
    for (size_t i = 0; i < ARRAY_LEN(blocked); i++)
        assert_int_equal(blocked[i].calls, 1);
}

static void a_second_cut_waits_for_the_first_but_not_for_a_deletion(void **state)
{
    struct reply first, second, deleted;
    create("v0");
    pthread_mutex_lock(&hindrance);
    start_cut(1, &first);
    start_cut(1, &second);
    volume_delete(rig.volumes, "v0", into(&deleted));
    RUN_UNTIL(hindered && LIST_FIRST(&rig.volumes->operations, struct operation)->cut &&
              LIST_OWNER(rig.volumes->operations.first->next, struct operation)->cut);
    usleep(20000);
    assert_int_equal(hindered, 1);
    pthread_mutex_unlock(&hindrance);
    rig_run(&rig);
    assert_done(first);
    assert_done(second);
    assert_done(deleted);
    assert_true(deleted.order > first.order && deleted.order > second.order);
}

struct pair {
    struct operation operation;
    struct record second;
};

static int pair_begin(struct operation *operation, struct err *err)
{
    ((struct pair *)operation)->second = record_copy(&operation->arena, rig_volume(&rig, "v1"));
    return operation_load(operation, err) ? 0 : err_code(err);
}

static int retain_one_remove_one_and_fail(struct operation *operation, struct err *err)
{
    const struct record *second = &((struct pair *)operation)->second;
    struct record retained = operation->record;
    bool gone;
    retained.retained = true;
    if (operation_update(operation, &retained, err) < 0 ||
        store_remove(&operation->pool->store, ITEM_VOLUME, second->id, &gone, err) < 0)
        return err_code(err);
    operation_report(operation, ITEM_REMOVED, second);
    return err_set(err, -EIO, "failed afterwards");
}

static void note_change(void *changes, enum item_kind kind, const char *id)
{
    buf_printf(changes, "%s ", id);
}

static void every_outcome_counts_even_after_a_failure(void **state)
{
    static const struct operation_type pairing = {"pair", sizeof(struct pair), pair_begin,
                                                  retain_one_remove_one_and_fail, NULL};
    auto_buf struct buf changes = {0};
    struct reply reply;
    create("v0");
    create("v1");
    volumes_observe(rig.volumes, (struct volumes_observer){note_change, .context = &changes});
    struct operation *operation =
        operation_new(rig.volumes, &pairing, (struct lock){ITEM_VOLUME, "v0", ACCESS_RECORD});
    operation_add_lock(operation, (struct lock){ITEM_VOLUME, "v1", ACCESS_DELETE});
    operation_start(operation, (struct waiter){.for_record = into(&reply)});
    rig_run(&rig);
    assert_reply(reply, -EIO, "failed afterwards");
    assert_true(rig_volume(&rig, "v0")->retained);
    assert_null(rig_volume(&rig, "v1"));
    assert_string_equal(buf_text(&changes), "v0 v1 ");
    assert_int_equal(count_entries("state/trash"), 0);
}

static void delete_and_sweep(const char *snapshot)
{
    struct reply deleted;
    snapshot_delete(rig.volumes, rig_snapshot_id(&rig, snapshot), into(&deleted));
    RUN_UNTIL(deleted.calls && !rig.volumes->pools->sweep.running);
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
    struct transfer transfer = {.cancel = NULL};
    struct reply exported;
    const struct export_spec spec = {.kind = kind,
                                     .id =
                                         kind == ITEM_VOLUME ? "v" : rig_snapshot_id(&rig, "read"),
                                     .fd = ends[1],
                                     .manifest = json_new(&rig.arena, JSON_OBJECT)};
    item_export(rig.volumes, &spec, &transfer, into(&exported));
    RUN_UNTIL(str_eq(transfer.phase, "writing"));
    delete_and_sweep("other");
    assert_false(pool_is_sweeping(rig.volumes->pools));
    delete_and_sweep("read");
    assert_int_equal(exported.calls, 0);

    while (count_entries("state/trash") + count_entries("state/incoming") > 0) {
        static char sink[1 << 16];
        assert_true(pool_is_sweeping(rig.volumes->pools));
        if (read(ends[0], sink, sizeof sink) < 0)
            usleep(1000);
        uv_run(&rig.loop, UV_RUN_NOWAIT);
    }
    rig_run(&rig);
    assert_done(exported);
    assert_false(pool_is_sweeping(rig.volumes->pools));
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
    threads_at_start = count_entries("/proc/self/task");
    const struct CMUnitTest tests[] = {
        WITH_RIG(usage_does_not_wait_for_the_trash),
        WITH_RIG(usage_does_not_wait_for_another_volumes_walk),
        WITH_RIG(mounts_that_wait_for_copies_hold_up_no_other_volume),
        WITH_RIG(a_second_cut_waits_for_the_first_but_not_for_a_deletion),
        WITH_RIG(every_outcome_counts_even_after_a_failure),
        WITH_RIG(a_deleted_snapshot_is_coming_back_while_it_is_exported),
        WITH_RIG(a_deleted_snapshot_is_coming_back_while_its_volume_is_exported),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
