// Volume operations that need no mount: requests, ordering, space and usage.
// wrap: fstatvfs tree_measure capture_data
#include "seeded.h"
#include "volume_rig.h"

#include <pthread.h>
#include <semaphore.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "tree/usage.h"
#include "volume/audit.h"
#include "volume/capture/capture.h"
#include "volume/state.h"

// Other programs write to the real filesystem, so the accounts are checked against a fixed one.
static _Atomic int64_t free_mib;
static atomic_int walks;
static pthread_t loop_thread;
static atomic_bool loop_may_block;
static bool stall_captures;
static sem_t capture_began, capture_may_go;

int __real_fstatvfs(int fd, struct statvfs *status);
int __real_tree_measure(int fd, const atomic_bool *cancel, struct tree_usage *ret, struct err *err);
int __real_capture_data(const struct capture *capture, struct capture_result *ret, struct err *err);

int __wrap_fstatvfs(int fd, struct statvfs *status)
{
    assert_true(loop_may_block || !pthread_equal(pthread_self(), loop_thread));
    int r = __real_fstatvfs(fd, status);
    status->f_frsize = 4096;
    status->f_blocks = 10000 * 256;
    status->f_bavail = free_mib * 256;
    return r;
}

int __wrap_tree_measure(int fd, const atomic_bool *cancel, struct tree_usage *ret, struct err *err)
{
    walks++;
    return __real_tree_measure(fd, cancel, ret, err);
}

int __wrap_capture_data(const struct capture *capture, struct capture_result *ret, struct err *err)
{
    if (stall_captures) {
        sem_post(&capture_began);
        sem_wait(&capture_may_go);
    }
    return __real_capture_data(capture, ret, err);
}

static struct rig rig;

// Only opening the store may block the loop.
static void open_store(void)
{
    loop_thread = pthread_self();
    loop_may_block = true;
    rig_open(&rig);
    loop_may_block = false;
}

static int set_up(void **state)
{
    free_mib = 5000;
    stall_captures = false;
    sem_init(&capture_began, 0, 0);
    sem_init(&capture_may_go, 0, 0);
    rig = (struct rig){.options = {.reserve = {-1, 20}}};
    int r = working_dir_enter(state);
    open_store();
    return r;
}

static int tear_down(void **state)
{
    rig_close(&rig);
    return working_dir_leave(state);
}

static struct volume_spec directory(const char *name, int64_t mib)
{
    return (struct volume_spec){.name = name, .required_bytes = mib * MIB};
}

static struct volume_spec restored(const char *name, int64_t mib, const char *snapshot)
{
    struct volume_spec spec = directory(name, mib);
    spec.source_id = rig_snapshot_id(&rig, snapshot);
    spec.source_kind = ITEM_SNAPSHOT;
    return spec;
}

static struct reply expand(const char *id, int64_t mib)
{
    struct reply reply;
    volume_expand(rig.volumes, id, mib * MIB, into(&reply));
    rig_run(&rig);
    return reply;
}

static void run_until(const struct reply *reply)
{
    while (!reply->calls)
        uv_run(&rig.loop, UV_RUN_ONCE);
}

static void start_stalled_snapshot(struct reply *reply)
{
    assert_done(rig_create(&rig, directory("v", 10)));
    put_file("state/volumes/v/data/file", "text");
    stall_captures = true;
    snapshot_create(rig.volumes, &(struct snapshot_spec){.name = "s", .volume_id = "v"},
                    into(reply));
    while (sem_trywait(&capture_began) < 0) {
        uv_run(&rig.loop, UV_RUN_NOWAIT);
        usleep(1000);
    }
}

static void ignore(void *context)
{
}

static void set_free_space(int64_t mib)
{
    free_mib = mib;
    pool_refresh_space(rig.volumes->pools, ignore, NULL);
    rig_run(&rig);
}

static void repeats_succeed_and_other_specs_collide(void **state)
{
    assert_done(rig_create(&rig, directory("v", 10)));
    int64_t created_ns = rig_volume(&rig, "v")->created_ns;
    rig_close(&rig);
    open_store();
    assert_done(rig_create(&rig, directory("v", 10)));
    assert_done(rig_create(&rig, directory("v", 0)));
    assert_int_equal(rig_volume(&rig, "v")->created_ns, created_ns);
    assert_reply(rig_create(&rig, directory("v", 11)), -EEXIST, "10Mi");
    assert_reply(rig_create(&rig, (struct volume_spec){.name = "v", .limit_bytes = MIB}), -EEXIST,
                 "10Mi");
    assert_reply(rig_create(&rig, (struct volume_spec){.name = "v", .block = true}), -EEXIST,
                 "a directory");
    assert_reply(rig_create(&rig, restored("v", 10, "s")), -EEXIST, "another source");

    assert_done(rig_create(&rig, directory("w", 10)));
    assert_done(rig_snapshot(&rig, "s", "v"));
    assert_done(rig_snapshot(&rig, "s", "v"));
    assert_reply(rig_snapshot(&rig, "s", "w"), -EEXIST, "another volume");
    assert_reply(rig_snapshot(&rig, "t", "none"), -ENOENT, "none");
}

static void refuses_bad_parameters_by_name(void **state)
{
    static const struct {
        const char *key, *value, *message;
    } rows[] = {
        {"tpye", "image", "\"tpye\"; did you mean \"type\""},
        {"maxpause", "1s", "did you mean \"maxPause\""},
        {"fsType", "xfs", "did you mean \"csi.storage.k8s.io/fstype\""},
        {"replicas", "3", "the known ones are type, "},
        {"type", "Image", "\"directory\" or \"image\""},
        {"consistency", "", "\"crash\" or \"best-effort\""},
        {"maxPause", "10", "a duration"},
        {"maxPause", "0", "a duration"},
        {"maxPause", "1h", "a duration"},
    };
    struct volume_spec spec = directory("v", 1);
    for (size_t i = 0; i < ARRAY_LEN(rows); i++) {
        spec.parameters = json_build(&rig.arena, "{%s: %s}", rows[i].key, rows[i].value);
        assert_reply(rig_create(&rig, spec), -EINVAL, rows[i].message);
    }
    spec.parameters = json_build(&rig.arena, "{type: image, csi.storage.k8s.io/fstype: ntfs}");
    assert_reply(rig_create(&rig, spec), -EINVAL, "ext4 or xfs");
    spec.parameters = json_build(&rig.arena, "{type: directory}");
    spec.block = true;
    assert_reply(rig_create(&rig, spec), -EINVAL, "orlop-image");
    spec.block = false;
    spec.mount_options = (const char *[]){"noatime", "commit=5", NULL};
    assert_reply(rig_create(&rig, spec), -EINVAL, "commit=5");
    assert_int_equal(count_entries("state/volumes") + count_entries("state/incoming"), 0);

    spec.mount_options = NULL;
    spec.parameters = json_build(
        &rig.arena, "{csi.storage.k8s.io/pvc/name: a, consistency: best-effort, maxPause: '1m'}");
    assert_done(rig_create(&rig, spec));
    struct reply reply;
    snapshot_create(rig.volumes,
                    &(struct snapshot_spec){.name = "s",
                                            .volume_id = "v",
                                            .parameters = json_build(&rig.arena, "{type: image}")},
                    into(&reply));
    rig_run(&rig);
    assert_reply(reply, -EINVAL, "unknown parameter \"type\"");
}

static void sizes_follow_the_range_and_the_source(void **state)
{
    assert_done(rig_create(&rig, directory("default", 0)));
    assert_int_equal(rig_volume(&rig, "default")->bytes, 1024 * MIB);
    struct volume_spec raw = {.name = "raw", .block = true, .required_bytes = 5000};
    raw.limit_bytes = 4999;
    assert_reply(rig_create(&rig, raw), -ERANGE, "above the limit");
    raw.limit_bytes = 0;
    assert_done(rig_create(&rig, raw));
    assert_int_equal(rig_volume(&rig, "raw")->bytes, 8192);
    raw = (struct volume_spec){.name = "huge", .block = true, .required_bytes = INT64_MAX};
    assert_reply(rig_create(&rig, raw), -ENOSPC, "not enough space");
    assert_reply(rig_create(&rig, directory("negative", -1)), -EINVAL, "negative");

    assert_done(rig_create(&rig, directory("v", 10)));
    assert_done(rig_snapshot(&rig, "s", "v"));
    assert_reply(rig_create(&rig, restored("small", 9, "s")), -ERANGE, "at least 10Mi");
    assert_done(rig_create(&rig, restored("same", 0, "s")));
    assert_int_equal(rig_volume(&rig, "same")->bytes, 10 * MIB);
    assert_done(rig_create(&rig, restored("large", 20, "s")));
    assert_int_equal(rig_volume(&rig, "large")->bytes, 20 * MIB);
    assert_reply(rig_create(&rig, restored("lost", 10, "none")), -ENOENT, "no snapshot");

    assert_done(rig_snapshot(&rig, "of-raw", "raw"));
    assert_reply(rig_create(&rig, restored("mounted", 10, "of-raw")), -EINVAL,
                 "is a raw block image and cannot become an ext4 image");
}

static void counts_promises_and_keeps_the_reserve(void **state)
{
    assert_int_equal(pool_space(rig.volumes->pools).reserve_bytes, 2000 * MIB);
    struct reply first, second;
    struct volume_spec a = directory("a", 2000), b = directory("b", 2000);
    volume_create(rig.volumes, &a, into(&first));
    volume_create(rig.volumes, &b, into(&second));
    rig_run(&rig);
    assert_done(first);
    assert_reply(second, -ENOSPC, "is available");

    assert_reply(expand("a", 3001), -ENOSPC, "overcommit");
    assert_done(expand("a", 2500));
    assert_done(expand("a", 1));
    struct volumes_space space = pool_space(rig.volumes->pools);
    assert_int_equal(space.promised_bytes, 2500 * MIB);
    assert_in_range(space.available_bytes, 500 * MIB, 501 * MIB);
    assert_false(space.below_reserve);
    assert_int_equal(volumes_largest(rig.volumes, NULL), space.available_bytes / 4096 * 4096);

    set_free_space(1999);
    assert_true(pool_space(rig.volumes->pools).below_reserve);
    assert_reply(rig_snapshot(&rig, "s", "a"), -ENOSPC, "reserved for the host");
}

static void overcommit_spares_only_the_reserve(void **state)
{
    rig_close(&rig);
    rig.options.overcommit = true;
    open_store();
    struct volume_spec endless = {.name = "a", .required_bytes = INT64_MAX};
    assert_done(rig_create(&rig, endless));
    assert_done(rig_create(&rig, directory("b", 90000)));
    assert_int_equal(pool_space(rig.volumes->pools).promised_bytes, INT64_MAX);
    assert_int_equal(pool_space(rig.volumes->pools).available_bytes, 3000 * MIB);
    struct volume_spec raw = {.name = "raw", .block = true, .required_bytes = 3001 * MIB};
    assert_reply(rig_create(&rig, raw), -ENOSPC, "lower the reserve");
    const struct json *images = json_build(&rig.arena, "{type: image}");
    assert_int_equal(volumes_largest(rig.volumes, NULL), INT64_MAX);
    assert_in_range(volumes_largest(rig.volumes, images), 2780 * MIB, 2820 * MIB);
    set_free_space(2015);
    assert_int_equal(volumes_largest(rig.volumes, images), 0);
    set_free_space(1999);
    assert_int_equal(volumes_largest(rig.volumes, NULL), 0);
    assert_reply(rig_create(&rig, directory("c", 1)), -ENOSPC, "reserved for the host");
}

static void admission_reads_the_free_space_anew(void **state)
{
    assert_done(rig_create(&rig, directory("v", 10)));
    free_mib = 1999;
    assert_reply(rig_create(&rig, directory("w", 10)), -ENOSPC, "reserved for the host");
    free_mib = 5000;
    assert_done(expand("v", 20));
    free_mib = 1999;
    assert_reply(rig_snapshot(&rig, "s", "v"), -ENOSPC, "reserved for the host");
    free_mib = 5000;
    assert_done(rig_create(&rig, directory("w", 10)));
}

static void an_audit_reads_the_free_space_anew(void **state)
{
    struct reply reply;
    free_mib = 1999;
    assert_false(pool_space(rig.volumes->pools).has_no_room);
    pool_audit(rig.volumes->pools, NULL, into(&reply));
    rig_run(&rig);
    assert_done(reply);
    assert_true(pool_audit_found_no_room(rig.volumes->pools));

    free_mib = 5000;
    volumes_measure_stale(rig.volumes);
    rig_run(&rig);
    assert_false(pool_space(rig.volumes->pools).has_no_room);
}

static void a_retry_joins_unless_a_deletion_lies_between(void **state)
{
    struct reply replies[4];
    struct volume_spec spec = directory("v", 1);
    volume_create(rig.volumes, &spec, into(&replies[0]));
    volume_create(rig.volumes, &spec, into(&replies[1]));
    volume_delete(rig.volumes, "v", into(&replies[2]));
    volume_create(rig.volumes, &spec, into(&replies[3]));
    assert_true(volumes_busy(rig.volumes, ITEM_VOLUME, "v"));
    assert_int_equal(replies[0].calls, 0);
    run_until(&replies[0]);
    assert_int_equal(replies[1].calls, 1);
    rig_run(&rig);
    for (size_t i = 0; i < ARRAY_LEN(replies); i++) {
        assert_done(replies[i]);
        assert_int_equal(replies[i].order, replies[0].order + i);
        assert_int_equal(replies[i].has_record, i != 2);
    }
    assert_non_null(rig_volume(&rig, "v"));
    assert_false(volumes_busy(rig.volumes, ITEM_VOLUME, "v"));
}

static void a_copy_holds_up_deletion_but_no_mount(void **state)
{
    struct reply snapshot, expanded, deleted, staged;
    start_stalled_snapshot(&snapshot);
    volume_expand(rig.volumes, "v", 20 * MIB, into(&expanded));
    volume_delete(rig.volumes, "v", into(&deleted));
    volume_stage(rig.volumes, &(struct mount_spec){.volume_id = "v", .staging_path = "/unused"},
                 into(&staged));
    run_until(&staged);
    assert_done(staged);
    assert_int_equal(expanded.calls + deleted.calls, 0);

    sem_post(&capture_may_go);
    rig_run(&rig);
    assert_done(snapshot);
    assert_done(expanded);
    assert_done(deleted);
    stall_captures = false;
    assert_done(rig_create(&rig, restored("r", 10, "s")));
    assert_file_has("state/volumes/r/data/file", "text");
}

static void count_change(void *context, enum item_kind kind, const char *id)
{
    *(int *)context += kind == ITEM_SNAPSHOT;
}

static void a_cancelled_copy_leaves_nothing(void **state)
{
    struct reply cancelled, retried;
    int changes = 0;
    volumes_observe(rig.volumes, (struct volumes_observer){count_change, .context = &changes});
    start_stalled_snapshot(&cancelled);
    volumes_cancel(rig.volumes, ITEM_SNAPSHOT, rig_snapshot_id(&rig, "s"));
    snapshot_create(rig.volumes, &(struct snapshot_spec){.name = "s", .volume_id = "v"},
                    into(&retried));
    sem_post(&capture_may_go);
    run_until(&cancelled);
    assert_reply(cancelled, -ECANCELED, "");
    assert_int_equal(changes, 1);
    assert_int_equal(count_entries("state/snapshots"), 0);

    sem_post(&capture_may_go);
    rig_run(&rig);
    assert_done(retried);
    assert_int_equal(changes, 2);
    assert_int_equal(count_entries("state/incoming") + count_entries("state/trash"), 0);
}

static void stopping_answers_every_waiter(void **state)
{
    struct reply snapshot, deleted;
    start_stalled_snapshot(&snapshot);
    volume_delete(rig.volumes, "v", into(&deleted));
    volumes_stop(rig.volumes);
    sem_post(&capture_may_go);
    assert_reply(rig_create(&rig, directory("late", 1)), -ECANCELED, "shutting down");
    assert_reply(snapshot, -ECANCELED, "");
    assert_reply(deleted, -ECANCELED, "shutting down");
    assert_file_has("state/volumes/v/data/file", "text");
}

static void only_unused_attempts_are_collected(void **state)
{
    const char *names[] = {"unused", "bound", "staged"};
    struct reply bound, staged, replies[3];
    for (size_t i = 0; i < 3; i++)
        assert_done(rig_create(
            &rig,
            (struct volume_spec){.name = names[i], .required_bytes = 1, .provisional = true}));
    volume_bind(rig.volumes, "bound", &(struct record_owner){.uid = "claim"}, "pv", into(&bound));
    volume_stage(rig.volumes, &(struct mount_spec){.volume_id = "staged", .staging_path = "/x"},
                 into(&staged));
    for (size_t i = 0; i < 3; i++)
        volume_delete_provisional(rig.volumes, names[i], into(&replies[i]));
    rig_run(&rig);
    assert_done(replies[0]);
    assert_reply(replies[1], -EBUSY, "has had");
    assert_reply(replies[2], -EBUSY, "has had");

    rig_close(&rig);
    open_store();
    assert_null(rig_volume(&rig, "unused"));
    assert_string_equal(rig_volume(&rig, "bound")->pv_uid, "pv");
    assert_false(rig_volume(&rig, "staged")->provisional);
}

static void keep_usage(void *context, const struct volume_usage *usage, const struct err *err)
{
    assert_null(err);
    *(struct volume_usage *)context = *usage;
}

static struct volume_usage measure(const char *id)
{
    struct volume_usage usage = {0};
    volume_measure(rig.volumes, id, NULL, keep_usage, &usage);
    rig_run(&rig);
    return usage;
}

static void usage_is_remembered_between_calls(void **state)
{
    if (!rig.volumes->disks->facts.limits.why_unenforced)
        skip(); // a quota needs no walk
    assert_done(rig_create(&rig, directory("v", 1)));
    put_file("state/volumes/v/data/file", arena_printf(&rig.arena, "%*d", (int)(2 * MIB), 0));
    walks = 0;
    for (int i = 0; i < 5; i++) {
        struct volume_usage usage = measure("v");
        assert_in_range(usage.used_bytes, 2 * MIB, 3 * MIB);
        assert_int_equal(usage.used_inodes, 2);
        assert_int_equal(usage.available_bytes, 0);
        assert_contains(usage.problem, "more than its size");
    }
    assert_in_range(walks, 1, 2);

    assert_int_equal(rename("state/volumes/v/data", "elsewhere"), 0);
    assert_contains(measure("v").problem, "its data is missing");
}

static void snapshots_share_unchanged_files(void **state)
{
    if (str_eq(rig.volumes->disks->facts.type, "btrfs") ||
        str_eq(rig.volumes->disks->facts.type, "xfs"))
        skip(); // reflinks share blocks instead
    assert_done(rig_create(&rig, directory("v", 10)));
    put_file("state/volumes/v/data/same", "same");
    put_file("state/volumes/v/data/changed", "old");
    assert_done(rig_snapshot(&rig, "first", "v"));
    put_file("state/volumes/v/data/changed", "new");
    assert_done(rig_snapshot(&rig, "second", "v"));
    assert_done(rig_create(&rig, restored("r", 10, "second")));

    struct stat status;
    const char *second = rig_snapshot_id(&rig, "second");
    assert_int_equal(
        stat(arena_printf(&rig.arena, "state/snapshots/%s/data/same", second), &status), 0);
    assert_int_equal(status.st_nlink, 2);
    assert_int_equal(stat("state/volumes/r/data/same", &status), 0);
    assert_int_equal(status.st_nlink, 1);
    assert_file_has("state/volumes/r/data/changed", "new");
}

static void ignore_usage(void *context, const struct volume_usage *usage, const struct err *err)
{
    reply_done(context, NULL, err);
}

static void start_any_operation(uint64_t *seed, struct reply *reply)
{
    static const char *const names[] = {"a", "b", "c"};
    const char *name = names[seeded_below(seed, 3)], *other = names[seeded_below(seed, 3)];
    const struct json *quick = json_build(&rig.arena, "{consistency: best-effort}");
    struct volume_spec spec = seeded_below(seed, 3) ? directory(name, 4) : restored(name, 4, other);
    struct volume_waiter waiter = into(reply);
    switch (seeded_below(seed, 10)) {
    case 0:
        return volume_delete(rig.volumes, name, waiter);
    case 1:
        return snapshot_delete(rig.volumes, rig_snapshot_id(&rig, name), waiter);
    case 2:
        volumes_cancel(rig.volumes, ITEM_VOLUME, name);
        return volume_expand(rig.volumes, other, 5 * MIB, waiter);
    case 3:
        return volume_bind(rig.volumes, name, &(struct record_owner){.name = other}, "pv", waiter);
    case 4:
        return volume_measure(rig.volumes, name, NULL, ignore_usage, reply);
    case 5:
    case 6:
        return snapshot_create(
            rig.volumes,
            &(struct snapshot_spec){.name = name, .volume_id = other, .parameters = quick}, waiter);
    case 7:
        spec.source_id = other;
        spec.source_kind = ITEM_VOLUME;
        spec.parameters = quick;
        // fall through
    default:
        return volume_create(rig.volumes, &spec, waiter);
    }
}

static void assert_running_sums_are_right(void)
{
    int64_t promised = 0, owed = 0;
    MAP_FOREACH (const struct item, item, &rig.volumes->items[ITEM_VOLUME]) {
        int64_t bytes = record_most_bytes(item->record);
        promised += bytes;
        if (!volume_is_preallocated(item->record) && item->used_bytes < bytes)
            owed += bytes - item->used_bytes;
        owed += item->record->shared_bytes;
    }
    MAP_FOREACH (const struct item, item, &rig.volumes->items[ITEM_SNAPSHOT]) {
        size_t found = 0;
        INDEXED_ITEM_FOREACH (member, rig.volumes, BY_SOURCE, item->record->source_id)
            found += member == item;
        assert_int_equal(found, 1);
        owed += item->record->shared_bytes;
    }
    assert_int_equal(pool_space(rig.volumes->pools).promised_bytes, promised);
    assert_int_equal(rig.volumes->pools->owed_bytes, owed);
}

static void any_mix_of_operations_ends_in_order(void **state)
{
    static struct reply replies[600];
    uint64_t seed = 1;
    for (size_t i = 0; i < ARRAY_LEN(replies); i++) {
        start_any_operation(&seed, &replies[i]);
        if (seeded_below(&seed, 8) == 0)
            run_until(&replies[i]);
        assert_running_sums_are_right();
    }
    rig_run(&rig);
    size_t succeeded = 0;
    for (const struct reply *reply = replies; reply < replies + ARRAY_LEN(replies); reply++) {
        int code = reply->code;
        bool expected = code == -ENOENT || code == -EEXIST || code == -ERANGE || code == -ECANCELED;
        assert_reply(*reply, expected ? code : 0, "");
        succeeded += code == 0;
    }
    assert_true(succeeded > ARRAY_LEN(replies) / 4);
    assert_int_equal(count_entries("state/incoming") + count_entries("state/trash"), 0);
    assert_int_equal(count_entries("state/volumes"),
                     strv_length((void *)volumes_list(rig.volumes, ITEM_VOLUME, &rig.arena)));
    assert_int_equal(count_entries("state/snapshots"),
                     strv_length((void *)volumes_list(rig.volumes, ITEM_SNAPSHOT, &rig.arena)));
}

#define WITH_STORE(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_STORE(repeats_succeed_and_other_specs_collide),
        WITH_STORE(refuses_bad_parameters_by_name),
        WITH_STORE(sizes_follow_the_range_and_the_source),
        WITH_STORE(counts_promises_and_keeps_the_reserve),
        WITH_STORE(overcommit_spares_only_the_reserve),
        WITH_STORE(admission_reads_the_free_space_anew),
        WITH_STORE(an_audit_reads_the_free_space_anew),
        WITH_STORE(a_retry_joins_unless_a_deletion_lies_between),
        WITH_STORE(a_copy_holds_up_deletion_but_no_mount),
        WITH_STORE(a_cancelled_copy_leaves_nothing),
        WITH_STORE(stopping_answers_every_waiter),
        WITH_STORE(only_unused_attempts_are_collected),
        WITH_STORE(usage_is_remembered_between_calls),
        WITH_STORE(snapshots_share_unchanged_files),
        WITH_STORE(any_mix_of_operations_ends_in_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
