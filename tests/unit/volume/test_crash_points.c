// Every operation that changes the store runs undisturbed, and then once for each of its disk
// calls: that call fails, or all from there on do, or the process dies there. Then it is tried
// again. After each change in each run the power is cut, in several ways. Whatever a cut leaves
// must open, with every item whole or absent, all that was acknowledged in place, and no waste.
// If that opening has moves to finish, the power is cut after each of its changes too.
//
// Then each flush that was met is made to do nothing, and one of those checks has to fail.
//
// CRASH_SUBSETS=N adds N random choices of lost changes to every cut, and disturbs the slow
// scenarios, those with mkfs, as well. An argument picks the tests by a pattern, such as "*group*".
// wrap: openat mkdir mkdirat mknodat linkat renameat unlinkat chmod fchmod ftruncate fallocate
// wrap: write pwrite sendfile copy_file_range syscall fsync fdatasync syncfs random_hex
// wrap: random_between kept_new_stamp
#include "crash_scenarios.h"
#include "faulty_disk.h"

#include <sched.h>
#include <sys/mount.h>

#include "base/log.h"
#include "base/map.h"

enum { DEFAULT_SUBSETS = 4, MOST_CALLS = 1000, MOST_SITES = 128 };

enum fault { NO_FAULT, IO_ERROR, NO_SPACE, OUTAGE, DEATH, FULL_DISK };
static const char *const fault_names[] = {"no fault",  "EIO",   "ENOSPC",
                                          "an outage", "death", "a full disk"};

struct run {
    const struct scenario *scenario;
    enum fault fault;
    int call;
};

// What the caller has been told.
struct promise {
    const struct scenario *scenario; // the run's, or its sequel
    char subject[192]; // its description; empty while that may be the old or the new one
    char store_id[STORE_ID_DIGITS + 1];
    bool marker;
};

struct cut {
    struct disk_state *state;
    struct promise promise;
};

static struct {
    struct run run;
    struct promise promise;
    struct buf cuts; // not checked yet
    uint64_t seed;
    int reply_code;
    char problem[1024]; // the first
} now;

static struct disk_state *scenes[ARRAY_LEN(scenarios)];
static unsigned extra_subsets;
static struct {
    struct arena arena;
    struct map digests;
} checked;
static struct {
    size_t runs, cuts, states;
} totals;

static struct site {
    const char *name;
    struct buf runs[ARRAY_LEN(scenarios)]; // that met it
    size_t last_run;                       // by totals.runs, from 1
} sites[MOST_SITES];
static const char *idle_site;

// The same names in every run, so that equal states are recognised and recovered only once.
static atomic_uint names_drawn;

void __wrap_random_hex(char *out, size_t digits)
{
    snprintf(out, digits + 1, "%0*x", (int)digits, ++names_drawn);
}

uint64_t __wrap_random_between(uint64_t least, uint64_t most)
{
    return least + ++names_drawn % (most - least + 1);
}

struct deletion_stamp __wrap_kept_new_stamp(struct volumes *volumes, size_t item_count)
{
    return (struct deletion_stamp){++volumes->kept.last_stamp_ms, 1, (int64_t)item_count};
}

PRINTF(1, 2) static void complain(const char *format, ...)
{
    if (*now.problem)
        return;
    va_list arguments;
    va_start(arguments, format);
    int length =
        snprintf(now.problem, sizeof now.problem, "%s, %s at call %d: ", now.run.scenario->name,
                 fault_names[now.run.fault], now.run.call);
    vsnprintf(now.problem + length, sizeof now.problem - length, format, arguments);
    va_end(arguments);
}

static void require_text(const char *what, const char *found, const char *wanted)
{
    if (!str_eq(found, wanted))
        complain("%s is \"%s\", not \"%s\"", what, found, wanted);
}

static void check_all_are_known(void)
{
    size_t known = rig.volumes->kept.count;
    for (int kind = 0; kind < ITEM_KINDS; kind++)
        known += rig.volumes->items[kind].count;
    size_t kept = access("var/state/deleted", F_OK) == 0 ? count_entries("var/state/deleted") : 0;
    if (known != count_entries("var/state/volumes") + count_entries("var/state/snapshots") + kept)
        complain("the store holds an item that Orlop does not know");
}

static void check_items(const char *promised)
{
    const struct scenario *scenario = now.promise.scenario;
    if (*rig.volumes->pools->damaged)
        complain("%s", *rig.volumes->pools->damaged);
    const char *found = describe_subject(scenario);
    if (*promised)
        require_text("the acknowledged item", found, promised);
    else if (!str_eq(found, scenario->after) && !str_eq(found, scenario->midway))
        require_text("the item", found, subject_at_first(scenario));
    if (scenario->before) {
        check_all_are_known();
        return;
    }
    size_t count = !str_eq(found, ABSENT);
    if (scenario->verb != FIRST_BOOT && !str_eq(subject_name(scenario), "v") && ++count)
        require_text("the other volume", describe(ITEM_VOLUME, "v"), V_AT_FIRST);
    if (scenario->verb != FIRST_BOOT && !str_eq(subject_name(scenario), "s") && ++count)
        require_text("the other snapshot", describe(ITEM_SNAPSHOT, "s"), S_AT_FIRST);
    if (count != count_entries("var/state/volumes") + count_entries("var/state/snapshots"))
        complain("the store holds an item that Orlop does not know");
}

static void check_no_waste(void)
{
    if (count_entries("var/state/incoming") + count_entries("var/state/trash"))
        complain("incoming/ or trash/ is not emptied");
}

static void check_marker(const char *store_id)
{
    const char **names = NULL;
    struct err err;
    dir_list(AT_FDCWD, "markers", &rig.arena, &names, &err);
    const char *path = arena_printf(&rig.arena, "markers/%s", names && *names ? *names : "none");
    if (!strstr(read_text(path, 0), store_id))
        complain("no marker names the store");
}

// An archive cannot be compared with the volume that an earlier attempt made of it.
static bool is_success(int code)
{
    return code == 0 || (code == -EEXIST && now.run.scenario->verb == IMPORT);
}

static void watch_disk(struct run run);

static bool needs_retry(const struct scenario *scenario)
{
    return can_be_repeated(scenario) || !str_eq(describe_subject(scenario), scenario->after);
}

static void check_recovery(const struct cut *cut)
{
    const struct scenario *scenario = cut->promise.scenario;
    struct err err;
    now.promise = cut->promise;
    disk_state_write(cut->state);
    if (cut->promise.marker)
        check_marker(cut->promise.store_id);
    if (access("var/state/incoming/moves.json", F_OK) == 0)
        watch_disk((struct run){scenario, NO_FAULT});
    int r = rig_try_open(&rig, &err);
    disk.watched = false;
    if (r < 0) {
        complain("after a power cut: %s", err.msg);
        return;
    }
    if (*cut->promise.store_id)
        require_text("the store's id", volumes_store_id(rig.volumes), cut->promise.store_id);
    check_items(cut->promise.subject);
    check_no_waste();
    if (!*now.problem && !str_eq(cut->promise.subject, scenario->after) && needs_retry(scenario)) {
        struct reply reply;
        perform(scenario, into(&reply));
        if (!is_success(reply.code))
            complain("the retry after a power cut: %s", reply.message);
        check_items(scenario->after);
        check_no_waste();
    }
    rig_close(&rig);
    totals.states++;
}

static void note_cut(uint64_t digest)
{
    char key[320];
    snprintf(key, sizeof key, "%llx %d %d %d %s", (unsigned long long)digest,
             (int)now.promise.scenario->verb, !*now.promise.store_id, now.promise.marker,
             now.promise.subject);
    totals.cuts++;
    if (map_get(&checked.digests, key))
        return;
    map_put(&checked.digests, arena_strdup(&checked.arena, key), &checked);
    buf_add(&now.cuts, &(struct cut){disk_model_state(), now.promise}, sizeof(struct cut));
}

static void forget_checked(void)
{
    map_free(&checked.digests);
    arena_free(&checked.arena);
}

static void cut_power(void)
{
    bool undisturbed = now.run.fault == NO_FAULT;
    // Up to its fault, a run is like the undisturbed one.
    if (disk.countdown == 0)
        disk_model_cut((struct disk_losses){undisturbed,
                                            extra_subsets + (undisturbed ? DEFAULT_SUBSETS : 0),
                                            &now.seed},
                       note_cut);
}

static bool note_flush(const char *name)
{
    if (idle_site)
        return name != idle_site;
    struct site *site = sites;
    while (site->name && site->name != name)
        site++;
    assert_true(site < sites + MOST_SITES - 1);
    site->name = name;
    if (site->last_run != totals.runs + 1)
        buf_add(&site->runs[now.run.scenario - scenarios], &now.run, sizeof now.run);
    site->last_run = totals.runs + 1;
    return true;
}

static void promise_subject(const char *description)
{
    snprintf(now.promise.subject, sizeof now.promise.subject, "%s", description);
}

// Its rounds would make disk calls at moments that differ from run to run.
static void hush_keeper(void)
{
    if (!rig.volumes->disks->keeper.is_running)
        uv_timer_stop(&rig.volumes->disks->keeper.timer);
}

// As the reply arrives, before the sweep flushes anything. Unless a flush failed, what Orlop shows
// after a failure must last too.
static void hear_reply(void *context, const struct record *record, const struct err *err)
{
    disk_hold();
    hush_keeper();
    const struct scenario *scenario = now.promise.scenario;
    now.reply_code = err ? err->code : 0;
    if (!err)
        promise_subject(scenario->after);
    else if (!disk.fatal && !disk.flush_failed && !*now.promise.subject)
        promise_subject(describe_subject(scenario));
    if (err && !disk.fatal && (makes_an_item(scenario) || scenario->before) &&
        !is_success(err->code))
        require_text("what a failure leaves", describe_subject(scenario),
                     subject_at_first(scenario));
    disk_model_look();
    cut_power();
    disk_release();
}

static bool start_up(void)
{
    struct err err;
    if (rig_try_open(&rig, &err) < 0)
        return false;
    disk_hold();
    // A disk that takes no writes is served all the same, and then nothing is promised.
    if (now.run.scenario->verb == FIRST_BOOT && !disk.fired) {
        memcpy(now.promise.store_id, volumes_store_id(rig.volumes), sizeof now.promise.store_id);
        now.promise.marker = true;
        cut_power();
    }
    disk_release();
    return true;
}

static void attempt(void)
{
    if (!str_eq(now.promise.subject, now.promise.scenario->after))
        promise_subject("");
    hush_keeper();
    perform(now.promise.scenario, (struct volume_waiter){hear_reply, NULL});
}

static void watch_disk(struct run run)
{
    struct stat here;
    assert_int_equal(stat(".", &here), 0);
    disk_model_start();
    disk.device = here.st_dev;
    disk.countdown = run.call;
    disk.code = run.fault == NO_SPACE ? ENOSPC : EIO;
    disk.fatal = run.fault == OUTAGE || run.fault == DEATH;
    disk.full = run.fault == FULL_DISK;
    disk.fired = disk.dead = disk.flush_failed = false;
    disk.watched = true;
}

static void disturb(struct run run)
{
    bool boots = run.scenario->verb == FIRST_BOOT;
    if (!boots)
        rig_open(&rig);
    watch_disk(run);
    bool running = !boots || start_up();
    if (running)
        attempt();
    if (running && now.reply_code < 0 && !disk.fired)
        complain("it fails with %s", strerror(-now.reply_code));
    disk.countdown = 0;
    if (running && disk.dead && run.fault == DEATH) {
        rig_close(&rig);
        running = false;
    }
    disk.dead = false;
    if (!running && !start_up()) {
        complain("the store does not open again");
        return;
    }
    // Whatever a start has shown must last.
    if (!running && run.scenario->before) {
        disk_hold();
        check_items(now.promise.subject);
        promise_subject(describe_store());
        cut_power();
        disk_release();
    }
    if (disk.fired && needs_retry(run.scenario)) {
        attempt();
        if (!is_success(now.reply_code))
            complain("the retry fails with %s", strerror(-now.reply_code));
    }
    if (run.scenario->sequel && !*now.problem) {
        now.promise.scenario = run.scenario->sequel;
        attempt();
    }
    disk.watched = false;
    check_items(now.promise.scenario->after);
    if (run.fault == FULL_DISK && !*now.problem) {
        assert_done(rig_create(&rig, (struct volume_spec){.name = "next", .required_bytes = 1}));
        assert_int_equal(access("var/state/ballast", F_OK), 0);
    }
    rig_close(&rig);
}

// Returns whether the operation got as far as the call.
static bool play(struct run run)
{
    now.run = run;
    now.promise = (struct promise){run.scenario};
    set_options(run.scenario);
    now.seed = (uint64_t)run.call * ARRAY_LEN(fault_names) + run.fault;
    size_t descriptors = count_entries("/proc/self/fd");
    disk_state_write(scenes[run.scenario - scenarios]);
    names_drawn = 0x100;
    disturb(run);
    disk.watched = false;
    size_t left = count_entries("/proc/self/fd");
    if (left != descriptors)
        complain("%zu descriptors are open, not %zu", left, descriptors);

    bool fired = disk.fired;
    // A recovery may add cuts.
    for (size_t i = 0; i < now.cuts.length / sizeof(struct cut); i++) {
        const struct cut cut = ((const struct cut *)(const void *)now.cuts.data)[i];
        if (!*now.problem)
            check_recovery(&cut);
        free(cut.state);
    }
    buf_free(&now.cuts);
    totals.runs++;
    return fired;
}

static bool play_soundly(struct run run)
{
    bool fired = play(run);
    if (*now.problem)
        fail_msg("%s", now.problem);
    return fired;
}

static void keep_scene(uint64_t digest)
{
    struct disk_state **scene = &scenes[now.run.scenario - scenarios];
    if (!*scene)
        *scene = disk_model_state();
}

static bool may_mount;

static void survives_every_fault(void **state)
{
    const struct scenario *scenario = now.run.scenario = *state;
    if (scenario->verb == IMPORT && scenario->form == EXT4 && !may_mount)
        skip();
    *now.problem = '\0';
    forget_checked();
    disk_state_write(NULL);
    names_drawn = 0;
    set_scene(scenario);
    disk_model_start();
    disk_model_cut((struct disk_losses){0}, keep_scene);

    play_soundly((struct run){scenario, NO_FAULT});
    // Deleting the reserve file frees the space for these.
    if (works_on_a_full_disk(scenario))
        play_soundly((struct run){scenario, FULL_DISK});
    if (scenario->form == EXT4 && !extra_subsets)
        return;
    for (enum fault fault = IO_ERROR; fault <= DEATH; fault++) {
        int call = 1;
        while (call < MOST_CALLS && play_soundly((struct run){scenario, fault, call}))
            call++;
        assert_in_range(call, 5, MOST_CALLS - 1);
    }
}

static int compare_lengths(const void *a, const void *b)
{
    return (int)((const struct buf *)a)->length - (int)((const struct buf *)b)->length;
}

// The short scenarios come first, which saves minutes.
static bool is_needed(struct site *site)
{
    idle_site = site->name;
    *now.problem = '\0';
    qsort(site->runs, ARRAY_LEN(site->runs), sizeof *site->runs, compare_lengths);
    for (const struct buf *each = site->runs; each < site->runs + ARRAY_LEN(site->runs); each++) {
        const struct run *runs = (const void *)each->data;
        forget_checked();
        for (size_t i = 0; i < each->length / sizeof *runs && !*now.problem; i++)
            play(runs[i]);
    }
    idle_site = NULL;
    print_message("without %s\n    %s\n", site->name, str_or(now.problem, "NOTHING GOES WRONG"));
    return *now.problem;
}

static void no_flush_can_be_left_out(void **state)
{
    print_message("%zu runs, %zu power cuts, %zu different states recovered\n", totals.runs,
                  totals.cuts, totals.states);
    if (!may_mount)
        skip();
    size_t count = 0, needed = 0;
    for (; sites[count].name; count++)
        needed += is_needed(&sites[count]);
    assert_in_range(count, 20, MOST_SITES);
    assert_int_equal(needed, count);
}

int main(int argc, char **argv)
{
    // In memory, since the store is made some thousand times.
    char scratch[] = "/dev/shm/orlop-crash-XXXXXX";
    if (!mkdtemp(scratch) || chdir(scratch) < 0)
        return 1;
    may_mount = access("/dev/loop-control", W_OK) == 0 && unshare(CLONE_NEWNS) == 0 &&
                mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0;
    extra_subsets = strtoul(str_or(getenv("CRASH_SUBSETS"), "0"), NULL, 10);
    disk.on_change = cut_power;
    disk.on_flush = note_flush;
    log_setup(LOG_LEVEL_ERROR - 1, false); // silent, since errors are the point
    // A process's first loop opens descriptors that stay.
    uv_loop_close(uv_default_loop());

    struct CMUnitTest tests[ARRAY_LEN(scenarios) + 1];
    for (size_t i = 0; i < ARRAY_LEN(scenarios); i++)
        tests[i] = (struct CMUnitTest){scenarios[i].name, survives_every_fault,
                                       .initial_state = (void *)&scenarios[i]};
    tests[ARRAY_LEN(scenarios)] = (struct CMUnitTest)cmocka_unit_test(no_flush_can_be_left_out);
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    disk_state_write(NULL);
    return rmdir(scratch) < 0 || failures;
}
