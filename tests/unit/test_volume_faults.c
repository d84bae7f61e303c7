// Fails, and dies at, each disk call in turn of every operation that changes the store. Whatever
// happens, an item is whole or absent, success is durable, a retry works and nothing leaks.
// wrap: openat mkdirat renameat unlinkat write fchmod fallocate ftruncate fsync fdatasync syncfs
#include "faulty_disk.h"
#include "volume_rig.h"

#include "base/log.h"
#include "store/store.h"
#include "tree/remove.h"

static struct rig rig;

enum verb { CREATE, SNAPSHOT, DELETE, EXPAND, BIND };

struct scenario {
    const char *name;
    enum verb verb;
    bool raw; // all of it with raw images, not directories
    enum item_kind kind;
    const char *subject;
    const char *source; // the volume "v", or its snapshot "s"
};

static const struct scenario scenarios[] = {
    {"create", CREATE, false, ITEM_VOLUME, "new"},
    {"create an image", CREATE, true, ITEM_VOLUME, "new"},
    {"restore", CREATE, false, ITEM_VOLUME, "new", "s"},
    {"restore an image", CREATE, true, ITEM_VOLUME, "new", "s"},
    {"clone", CREATE, false, ITEM_VOLUME, "new", "v"},
    {"snapshot", SNAPSHOT, false, ITEM_SNAPSHOT, "new", "v"},
    {"snapshot an image", SNAPSHOT, true, ITEM_SNAPSHOT, "new", "v"},
    {"delete", DELETE, false, ITEM_VOLUME, "v"},
    {"delete a snapshot", DELETE, false, ITEM_SNAPSHOT, "s"},
    {"expand an image", EXPAND, true, ITEM_VOLUME, "v"},
    {"bind", BIND, false, ITEM_VOLUME, "v"},
};

static const struct scenario *current;

static const char *subject_id(const struct scenario *scenario)
{
    return scenario->kind == ITEM_SNAPSHOT ? rig_snapshot_id(&rig, scenario->subject)
                                           : scenario->subject;
}

static const char *folder_of(enum item_kind kind)
{
    return kind == ITEM_SNAPSHOT ? "state/snapshots" : "state/volumes";
}

// Checked as the reply arrives, before the sweep flushes anything.
static void done_durably(void *context, const struct record *record, const struct err *err)
{
    if (!err)
        disk_require_flushed(folder_of(current->kind));
    if (!err && record)
        disk_require_tree_flushed(
            arena_printf(&rig.arena, "%s/%s", folder_of(record->kind), record->id));
    reply_done(context, record, err);
}

// A crash-consistent copy waits for fresh files to settle, and writes the same things.
static const struct json *no_waiting(void)
{
    return json_build(&rig.arena, "{consistency: best-effort}");
}

static void start_snapshot(const char *name, struct volume_waiter waiter)
{
    struct snapshot_spec spec = {.name = name, .volume_id = "v", .parameters = no_waiting()};
    snapshot_create(rig.volumes, &spec, waiter);
}

static struct reply perform(const struct scenario *scenario)
{
    struct reply reply = {0};
    struct volume_waiter waiter = {done_durably, &reply};
    const char *id = subject_id(scenario);
    bool restoring = str_eq(scenario->source, "s");
    if (scenario->verb == CREATE)
        volume_create(rig.volumes,
                      &(struct volume_spec){.name = id,
                                            .required_bytes = 16384,
                                            .parameters = no_waiting(),
                                            .block = scenario->raw,
                                            .source_id = restoring ? rig_snapshot_id(&rig, "s")
                                                                   : scenario->source,
                                            .source_kind = restoring ? ITEM_SNAPSHOT : ITEM_VOLUME},
                      waiter);
    else if (scenario->verb == SNAPSHOT)
        start_snapshot("new", waiter);
    else if (scenario->verb == DELETE)
        (scenario->kind == ITEM_SNAPSHOT ? snapshot_delete : volume_delete)(rig.volumes, id,
                                                                            waiter);
    else if (scenario->verb == EXPAND)
        volume_expand(rig.volumes, id, 16384, waiter);
    else
        volume_bind(rig.volumes, id, &(struct record_owner){.name = "claim"}, "pv", waiter);
    rig_run(&rig);
    assert_int_equal(reply.calls, 1);
    return reply;
}

static void set_scene(const struct scenario *scenario)
{
    struct err err = {0};
    assert_ok(tree_remove(AT_FDCWD, "state", NULL, &err), &err);
    assert_ok(tree_remove(AT_FDCWD, "witness", NULL, &err), &err);
    rig_open(&rig);
    assert_done(rig_create(
        &rig, (struct volume_spec){.name = "v", .required_bytes = 8192, .block = scenario->raw}));
    if (scenario->raw) {
        auto_close int fd = open("state/volumes/v/data", O_WRONLY);
        assert_int_equal(file_write_all(fd, "precious", 8), 0);
    } else {
        put_file("state/volumes/v/data/folder/file", "precious");
    }
    struct reply reply;
    start_snapshot("s", into(&reply));
    rig_run(&rig);
    assert_done(reply);
    syncfs(AT_FDCWD);
}

static void assert_whole(const struct record *record)
{
    const char *data = arena_printf(&rig.arena, "%s/%s/data", folder_of(record->kind), record->id);
    struct stat status;
    assert_int_equal(stat(data, &status), 0);
    if (record->block)
        assert_in_range(status.st_size, record->bytes, record_most_bytes(record));
    else
        assert_int_equal(status.st_mode & 0777, 0777);
    if (record->source_id || str_eq(record->id, "v"))
        assert_file_has(record->block ? data : arena_printf(&rig.arena, "%s/folder/file", data),
                        "precious");
}

// What is on disk is what is in memory, and all of it is whole.
static void assert_store_sound(const struct scenario *scenario)
{
    assert_null(*volumes_damaged(rig.volumes));
    for (int kind = 0; kind < ITEM_KINDS; kind++) {
        size_t count = 0;
        for (const struct record **record = volumes_list(rig.volumes, kind, &rig.arena); *record;
             record++, count++)
            assert_whole(*record);
        assert_int_equal(count, count_entries(folder_of(kind)));
    }
    if (scenario->verb != DELETE || scenario->kind != ITEM_VOLUME)
        assert_non_null(rig_volume(&rig, "v"));
    assert_string_equal(disk.violation, "");
}

static void assert_achieved(const struct scenario *scenario)
{
    const struct record *record = volumes_find(rig.volumes, scenario->kind, subject_id(scenario));
    assert_int_equal(record == NULL, scenario->verb == DELETE);
    if (record && scenario->verb == EXPAND)
        assert_int_equal(record->bytes, 16384);
    if (record && scenario->verb == BIND)
        assert_string_equal(record->pv_uid, "pv");
}

// Returns whether the operation got as far as that call.
static bool try_fault(const struct scenario *scenario, int call, int code, bool fatal)
{
    set_scene(scenario);
    disk_arm(call, code, fatal);
    struct reply reply = perform(scenario);
    bool fired = disk.fired;
    if (fatal)
        rig_close(&rig);
    disk_arm(0, 0, false);
    if (fatal)
        rig_open(&rig);

    assert_store_sound(scenario);
    if (reply.code == 0 || !fired)
        assert_achieved(scenario);
    else if (!fatal && scenario->verb <= SNAPSHOT)
        assert_null(volumes_find(rig.volumes, scenario->kind, subject_id(scenario)));

    assert_done(perform(scenario));
    rig_close(&rig);
    rig_open(&rig);
    assert_store_sound(scenario);
    assert_achieved(scenario);
    assert_int_equal(count_entries("state/incoming") + count_entries("state/trash"), 0);
    rig_close(&rig);
    return fired;
}

static void survives_every_fault(void **state)
{
    static const struct {
        int code;
        bool fatal;
    } faults[] = {{EIO, false}, {ENOSPC, false}, {EIO, true}};
    for (size_t i = 0; i < ARRAY_LEN(faults); i++) {
        int call = 1;
        while (try_fault(current, call, faults[i].code, faults[i].fatal))
            call++;
        assert_true(call > 5);
    }
}

static void a_first_boot_may_die_anywhere(void **state)
{
    for (int call = 1;; call++) {
        struct store store;
        struct err err = {0};
        assert_ok(tree_remove(AT_FDCWD, "state", NULL, &err), &err);
        assert_ok(tree_remove(AT_FDCWD, "witness", NULL, &err), &err);
        disk_arm(call, EIO, true);
        int r = store_open("state", "witness", &store, &err);
        bool fired = disk.fired;
        store_close(&store);
        disk_arm(0, 0, false);

        rig_open(&rig);
        if (r == 0)
            assert_string_equal(volumes_store_id(rig.volumes), store.id);
        assert_done(rig_create(&rig, (struct volume_spec){.name = "v", .required_bytes = 1}));
        disk_require_flushed("state/store.json");
        assert_string_equal(disk.violation, "");
        rig_close(&rig);
        if (!fired)
            break;
    }
}

static void the_ballast_pays_for_records_and_deletions(void **state)
{
    for (current = scenarios; current < scenarios + ARRAY_LEN(scenarios); current++) {
        if (current->verb != DELETE && current->verb != BIND)
            continue;
        set_scene(current);
        disk.full = true;
        assert_done(perform(current));
        assert_achieved(current);
        assert_done(rig_create(&rig, (struct volume_spec){.name = "next", .required_bytes = 1}));
        assert_int_equal(access("state/ballast", F_OK), 0);
        rig_close(&rig);
    }
}

static int enter_scenario(void **state)
{
    current = *state;
    return working_dir_enter(state);
}

int main(void)
{
    log_setup(LOG_LEVEL_ERROR, false);
    struct CMUnitTest tests[ARRAY_LEN(scenarios) + 2] = {
        IN_WORKING_DIR(a_first_boot_may_die_anywhere),
        IN_WORKING_DIR(the_ballast_pays_for_records_and_deletions)};
    for (size_t i = 0; i < ARRAY_LEN(scenarios); i++)
        tests[i + 2] = (struct CMUnitTest){scenarios[i].name, survives_every_fault, enter_scenario,
                                           working_dir_leave, (void *)&scenarios[i]};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
