// Every operation that changes the store runs undisturbed, and then once for each of its disk
// calls: that call fails, or all from there on do, or the process dies there. Then it is tried
// again. After each change in each run the power is cut, in several ways. Whatever a cut leaves
// must open, with every item whole or absent, all that was acknowledged in place, and no waste.
// If that opening has moves to finish or arrivals to settle, the power is cut after each of its
// changes too. A state with pools is also opened without each of them, and by an older release.
//
// Then each flush that was met is made to do nothing, and one of those checks has to fail.
//
// CRASH_SUBSETS=N adds N random choices of lost changes to every cut, and makes the runs that are
// left to the soak as well. An argument picks the tests by a pattern, such as "*group*".
// wrap: openat mkdir mkdirat mknodat linkat renameat unlinkat chmod fchmod ftruncate fallocate
// wrap: write pwrite sendfile copy_file_range syscall fsync fdatasync syncfs random_hex
// wrap: random_between kept_new_stamp clock_gettime writers_scan transfer_enter_phase
#include "crash_scenarios.h"
#include "faulty_disk.h"

#include <sched.h>
#include <sys/mount.h>

#include "base/log.h"
#include "base/map.h"
#include "host/pause/writers.h"
#include "tree/remove.h"

enum { DEFAULT_SUBSETS = 4, MOST_CALLS = 1000, MOST_SITES = 128 };
// A sample is one in so many.
enum { WASTE_SAMPLE = 16, FAULT_SAMPLE = 12 };

enum fault { NO_FAULT, IO_ERROR, NO_SPACE, OUTAGE, DEATH, FULL_DISK, DEATH_AND_BAD_START };
static const char *const fault_names[] = {"no fault",
                                          "EIO",
                                          "ENOSPC",
                                          "an outage",
                                          "death",
                                          "a full disk",
                                          "death, and then a failed flush"};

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
    char note[16];     // in the volume "v", in a scenario with pools
    bool knows_pools;  // all have been started
    bool knows_result; // the rosters have been saved since the operation succeeded
};

struct cut {
    struct disk_state *state;
    struct promise promise;
    bool differs_only_in_waste; // from a cut that is checked too
};

static struct {
    struct run run;
    struct promise promise;
    struct buf cuts; // not checked yet
    uint64_t seed;
    int reply_code;
    const char *circumstance;
    char problem[1024]; // the first
} now;

static struct disk_state *scenes[ARRAY_LEN(scenarios)];
static unsigned extra_subsets;
static struct {
    struct arena arena;
    struct map digests;
} checked;
static struct {
    size_t runs, cuts, states, absences, downgrades;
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

int __real_clock_gettime(clockid_t clock, struct timespec *time);

// A move waits for fresh files to settle, and in each state all are fresh.
int __wrap_clock_gettime(clockid_t clock, struct timespec *time)
{
    int r = __real_clock_gettime(clock, time);
    if (clock == CLOCK_REALTIME && rig.options.pools.count)
        time->tv_sec += 60;
    return r;
}

// Nothing has a volume's files open, and a search of all the machine's processes takes long.
int __wrap_writers_scan(struct writers *writers, int fd, struct err *err)
{
    return 0;
}

static void promise_note(const char *text)
{
    snprintf(now.promise.note, sizeof now.promise.note, "%s", text);
}

void __real_transfer_enter_phase(struct transfer *transfer, const char *phase, int64_t total_bytes);

// A pod writes and flushes once more, just before the last pass of a move.
void __wrap_transfer_enter_phase(struct transfer *transfer, const char *phase, int64_t total_bytes)
{
    __real_transfer_enter_phase(transfer, phase, total_bytes);
    if (!str_eq(phase, "finishing"))
        return;
    disk_hold();
    const struct scenario *scenario = now.promise.scenario;
    auto_free char *data = xprintf("%s/volumes/v/data", pool_named(scenario->pool)->store_path);
    promise_note(scenario->other_pool);
    struct stat file = write_note(data, now.promise.note);
    if (disk.watched) {
        disk_model_look();
        disk_model_flush(&file);
    }
    disk_release();
}

PRINTF(1, 2) static void complain(const char *format, ...)
{
    if (*now.problem)
        return;
    va_list arguments;
    va_start(arguments, format);
    int length =
        snprintf(now.problem, sizeof now.problem, "%s, %s at call %d: %s", now.run.scenario->name,
                 fault_names[now.run.fault], now.run.call, str_or(now.circumstance, ""));
    vsnprintf(now.problem + length, sizeof now.problem - length, format, arguments);
    va_end(arguments);
}

static void require_text(const char *what, const char *found, const char *wanted)
{
    if (!str_eq(found, wanted))
        complain("%s is \"%s\", not \"%s\"", what, found, wanted);
}

// In a directory that each pool may have.
static size_t count_in_pools(const char *directory)
{
    size_t count = 0;
    POOLS_FOREACH (pool, rig.volumes)
        if (access(path_in(pool, directory), F_OK) == 0)
            count += count_entries(path_in(pool, directory));
    return count;
}

static void check_all_are_known(void)
{
    size_t known = rig.volumes->kept.count;
    for (int kind = 0; kind < ITEM_KINDS; kind++)
        known += rig.volumes->items[kind].count;
    if (known !=
        count_in_pools("volumes") + count_in_pools("snapshots") + count_in_pools("deleted"))
        complain("the store holds an item that Orlop does not know");
}

static void check_pools(void)
{
    struct err err;
    POOLS_FOREACH (pool, rig.volumes) {
        if (pool_require(pool, &err) < 0)
            complain("%s", err.msg);
        else if (*pool->damaged)
            complain("%s", *pool->damaged);
    }
    if (rig.volumes->arrivals.first)
        complain("an arrival is not settled");
}

static void check_notes(void)
{
    for (int kind = 0; now.promise.scenario->verb == MOVE && kind < ITEM_KINDS; kind++)
        for (const struct record **each = volumes_list(rig.volumes, kind, &rig.arena); *each;
             each++)
            require_text(arena_printf(&rig.arena, "the note in %s", name_of(*each)),
                         read_note(data_path(*each)),
                         kind == ITEM_VOLUME ? str_or(now.promise.note, FIRST_NOTE) : FIRST_NOTE);
}

static void check_items(const char *promised)
{
    const struct scenario *scenario = now.promise.scenario;
    check_pools();
    const char *found = describe_subject(scenario);
    if (*promised)
        require_text("the acknowledged item", found, promised);
    else if (!str_eq(found, scenario->after) && !str_eq(found, scenario->midway))
        require_text("the item", found, subject_at_first(scenario));
    if (scenario->before) {
        check_all_are_known();
        check_notes();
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
    if (count_in_pools("incoming") + count_in_pools("arriving") + count_in_pools("trash"))
        complain("incoming/, arriving/ or trash/ is not emptied");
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

static bool has_change_to_finish(const char *store_path)
{
    auto_free char *moves = xprintf("%s/incoming/moves.json", store_path);
    auto_free char *arriving = xprintf("%s/arriving", store_path);
    return access(moves, F_OK) == 0 || (access(arriving, F_OK) == 0 && count_entries(arriving));
}

static bool open_after_cut(void)
{
    struct err err;
    int r = rig_try_open(&rig, &err);
    disk.watched = false;
    if (r < 0)
        complain("after a power cut: %s", err.msg);
    return r == 0;
}

static void write_meanwhile(void)
{
    if (!rig_volume(&rig, "v"))
        return;
    promise_note("meanwhile");
    write_note(data_path(rig_volume(&rig, "v")), now.promise.note);
}

// While not all pools are there, what is served must still be whole.
static void check_served_items(void)
{
    const char *whole = without_pools(now.promise.scenario->after);
    for (int kind = 0; kind < ITEM_KINDS; kind++)
        for (const struct record **each = volumes_list(rig.volumes, kind, &rig.arena); *each;
             each++) {
            const char *found = arena_printf(&rig.arena, "%s: %s; ", name_of(*each),
                                             describe(kind, name_of(*each)));
            if (!strstr(whole, without_pools(found)))
                complain("it serves \"%s\"", found);
        }
    check_notes();
}

static void check_none_is_missing(const char *description)
{
    char *rest = arena_strdup(&rig.arena, description);
    for (char *entry; (entry = strsep(&rest, ";")) && rest;) {
        const char *name = strtok(entry, " :");
        bool is_volume = strv_contains((const char *[]){"v", "w", "new", NULL}, name);
        enum item_kind kind = is_volume ? ITEM_VOLUME : ITEM_SNAPSHOT;
        const char *id = is_volume ? name : rig_snapshot_id(&rig, name);
        if (!volumes_find(rig.volumes, kind, id) && !volumes_is_away(rig.volumes, kind, id))
            complain("%s counts as missing", name);
    }
}

// A new volume enters its pool's roster a moment after it is acknowledged.
static bool must_know_result(void)
{
    const struct scenario *scenario = now.promise.scenario;
    if (scenario->verb == START_POOL)
        return now.promise.knows_result;
    return str_eq(now.promise.subject, scenario->after) || rig.volumes->items[ITEM_SNAPSHOT].count;
}

static void check_absence(const struct cut *cut, const struct config_pool *settings)
{
    const struct scenario *scenario = cut->promise.scenario;
    auto_free char *elsewhere = xprintf("%s.unplugged", settings->path);
    now.promise = cut->promise;
    disk_state_write(cut->state);
    now.circumstance = "with a pool absent, ";
    if (rename(settings->path, elsewhere) < 0)
        complain("the pool's directory is lost");
    if (!open_after_cut())
        return;
    if (pool_is_present(pool_named(settings->name)) || access(settings->path, F_OK) == 0)
        complain("an empty pool is made in its place");
    check_served_items();
    check_none_is_missing(must_know_result() ? scenario->after : scenario->before);
    if (!*now.problem) {
        write_meanwhile();
        now.circumstance = "once an absent pool is back, ";
        assert_int_equal(rename(elsewhere, settings->path), 0);
        rig_look_at_pools(&rig);
        check_items(cut->promise.subject);
        check_no_waste();
    }
    rig_close(&rig);
    totals.absences++;
}

// Keeps what the last release does not know out of sight, or puts it back.
static void hide_from_older_release(bool hides)
{
    static const char *const paths[][2] = {{"var/state/pools", "pools"},
                                           {"var/state/arriving", "arriving"}};
    for (size_t i = 0; i < ARRAY_LEN(paths); i++)
        assert_true(rename(paths[i][!hides], paths[i][hides]) == 0 || errno == ENOENT);
    set_options(now.promise.scenario);
    if (hides)
        rig.options.pools.count = 0;
}

// That release empties incoming/ with no regard for moves.json. A volume and its snapshots may then
// end up in different pools, but each is whole, and is there once.
static void check_older_release(const struct cut *cut)
{
    now.promise = cut->promise;
    disk_state_write(cut->state);
    bool loses_moves = unlink("var/state/incoming/moves.json") == 0;
    now.circumstance = "in an older release, ";
    hide_from_older_release(true);
    if (open_after_cut()) {
        check_pools();
        check_served_items();
        write_meanwhile();
        rig_close(&rig);
    }
    hide_from_older_release(false);
    now.circumstance = "after an older release, ";
    if (!open_after_cut())
        return;
    if (loses_moves) {
        check_pools();
        check_all_are_known();
        check_notes();
        require_text("the store", without_pools(describe_store()),
                     without_pools(cut->promise.scenario->after));
    } else {
        check_items(cut->promise.subject);
    }
    check_no_waste();
    rig_close(&rig);
    totals.downgrades++;
}

static void check_without_pools(const struct cut *cut)
{
    for (size_t i = 0; cut->promise.knows_pools && i < rig.options.pools.count; i++)
        check_absence(cut, &rig.options.pools.each[i]);
    check_older_release(cut);
    now.circumstance = NULL;
}

static void check_recovery(const struct cut *cut)
{
    const struct scenario *scenario = cut->promise.scenario;
    now.promise = cut->promise;
    disk_state_write(cut->state);
    if (cut->promise.marker)
        check_marker(cut->promise.store_id);
    bool is_unfinished = has_change_to_finish(rig.options.state_dir);
    for (size_t i = 0; i < rig.options.pools.count; i++)
        is_unfinished |= has_change_to_finish(rig.options.pools.each[i].path);
    if (is_unfinished && !cut->differs_only_in_waste)
        watch_disk((struct run){scenario, NO_FAULT});
    if (!open_after_cut())
        return;
    if (*cut->promise.store_id)
        require_text("the store's id", volumes_store_id(rig.volumes), cut->promise.store_id);
    check_items(cut->promise.subject);
    check_no_waste();
    if (!*now.problem && !cut->differs_only_in_waste &&
        !str_eq(cut->promise.subject, scenario->after) && needs_retry(scenario)) {
        struct reply reply;
        perform(scenario, into(&reply));
        if (!is_success(reply.code))
            complain("the retry after a power cut: %s", reply.message);
        check_items(scenario->after);
        check_no_waste();
    }
    rig_close(&rig);
    totals.states++;
    if (scenario->pool && !cut->differs_only_in_waste && !*now.problem)
        check_without_pools(cut);
}

static bool is_new_state(const char *kind, uint64_t digest)
{
    const struct promise *promise = &now.promise;
    char key[384];
    snprintf(key, sizeof key, "%s %llx %p %d %d %d %d %s %s", kind, (unsigned long long)digest,
             (const void *)promise->scenario, !*promise->store_id, promise->marker,
             promise->knows_pools, promise->knows_result, promise->note, promise->subject);
    if (map_get(&checked.digests, key))
        return false;
    map_put(&checked.digests, arena_strdup(&checked.arena, key), &checked);
    return true;
}

// Pools multiply the states, and most differ from another only in how much of a copy lies in
// incoming/ or trash/. Of those a sample is opened, and is then like that other one.
static void note_cut(uint64_t digest)
{
    totals.cuts++;
    if (!is_new_state("whole", digest))
        return;
    bool is_like_another =
        now.promise.scenario->pool && !is_new_state("no waste", disk_model_digest_without_waste());
    if (is_like_another && digest % WASTE_SAMPLE)
        return;
    buf_add(&now.cuts, &(struct cut){disk_model_state(), now.promise, is_like_another},
            sizeof(struct cut));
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
    for (size_t i = 0; i < rig.volumes->pool_count; i++)
        if (!rig.volumes->disks[i].keeper.is_running)
            uv_timer_stop(&rig.volumes->disks[i].keeper.timer);
}

// As the reply arrives, before the sweep flushes anything. Unless a flush failed, what Orlop shows
// after a failure must last too. A change across pools that has failed may yet be completed.
static void hear_reply(void *context, const struct record *record, const struct err *err)
{
    disk_hold();
    hush_keeper();
    const struct scenario *scenario = now.promise.scenario;
    now.reply_code = err ? err->code : 0;
    bool is_settled = !rig.volumes->arrivals.first;
    if (!err)
        promise_subject(scenario->after);
    else if (is_settled && !disk.fatal && !disk.flush_failed && !*now.promise.subject)
        promise_subject(describe_subject(scenario));
    if (err && is_settled && !disk.fatal && (makes_an_item(scenario) || scenario->before) &&
        !is_success(err->code))
        require_text("what a failure leaves", describe_subject(scenario),
                     subject_at_first(scenario));
    disk_model_look();
    cut_power();
    disk_release();
}

// Once all is quiet, and unless `orlop status` would show a problem.
static void promise_rosters(void)
{
    if (now.promise.scenario->verb != START_POOL)
        return;
    const struct pool *pool = pool_named(now.promise.scenario->other_pool);
    if (!pool_is_present(pool) || pool->roster.failure.code)
        return;
    disk_hold();
    now.promise.knows_pools = true;
    now.promise.knows_result = str_eq(now.promise.subject, now.promise.scenario->after);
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
    promise_rosters();
    return true;
}

static void attempt(void)
{
    if (!str_eq(now.promise.subject, now.promise.scenario->after))
        promise_subject("");
    hush_keeper();
    perform(now.promise.scenario, (struct volume_waiter){hear_reply, NULL});
    promise_rosters();
}

static void watch_disk(struct run run)
{
    disk_model_start();
    disk.countdown = run.call;
    disk.code = run.fault == NO_SPACE ? ENOSPC : EIO;
    disk.fatal = run.fault == OUTAGE || run.fault == DEATH || run.fault == DEATH_AND_BAD_START;
    disk.full = run.fault == FULL_DISK;
    disk.fired = disk.dead = disk.flush_failed = false;
    disk.watched = true;
}

static void disturb(struct run run)
{
    bool boots = starts_unopened(run.scenario);
    if (!boots)
        rig_open(&rig);
    watch_disk(run);
    bool running = !boots || start_up();
    if (running)
        attempt();
    if (running && now.reply_code < 0 && !disk.fired)
        complain("it fails with %s", strerror(-now.reply_code));
    disk.countdown = 0;
    if (running && disk.dead && run.fault != OUTAGE) {
        rig_close(&rig);
        disk.next_flush_fails = run.fault == DEATH_AND_BAD_START;
        running = false;
    }
    disk.dead = false;
    if (!running && !start_up()) {
        complain("the store does not open again");
        return;
    }
    if (running && disk.fired)
        rig_look_at_pools(&rig);
    // Whatever a start has shown must last, and so must the end of a change across pools.
    bool has_restarted = !running && run.fault != DEATH_AND_BAD_START;
    if ((has_restarted && run.scenario->before) || (disk.fired && run.scenario->verb == MOVE)) {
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
    now.promise = (struct promise){run.scenario, .knows_pools = run.scenario->verb != START_POOL};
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

static void disturb_calls(const struct scenario *scenario, enum fault fault, int call, int stride)
{
    while (call < MOST_CALLS && play_soundly((struct run){scenario, fault, call}))
        call += stride;
    assert_in_range(call, 5, MOST_CALLS - 1);
}

static enum soak_share left_out_of(const struct scenario *scenario)
{
    return extra_subsets ? NO_RUN : scenario->left_to_soak;
}

static void survives_every_fault(void **state)
{
    const struct scenario *scenario = now.run.scenario = *state;
    if (scenario->verb == IMPORT && scenario->form == EXT4 && !may_mount)
        skip();
    *now.problem = '\0';
    forget_checked();
    names_drawn = 0;
    set_scene(scenario);
    disk_model_start();
    disk_model_cut((struct disk_losses){0}, keep_scene);

    play_soundly((struct run){scenario, NO_FAULT});
    // Deleting the reserve file frees the space for these.
    if (works_on_a_full_disk(scenario))
        play_soundly((struct run){scenario, FULL_DISK});
    // The pool default is served although its start could not flush a member's rename. Neither a
    // retry nor the other pool's member may then rely on that.
    if (scenario->verb == TAKE_GROUP && str_eq(scenario->pool, "default"))
        disturb_calls(scenario, DEATH_AND_BAD_START, 1, 1);
    if (left_out_of(scenario) == ALL_FAULTS)
        return;
    int stride = left_out_of(scenario) == MOST_FAULTS ? FAULT_SAMPLE : 1;
    // In a sample, each fault strikes other calls.
    for (enum fault fault = IO_ERROR; fault <= DEATH; fault++)
        disturb_calls(scenario, fault, 1 + stride * (int)(fault - IO_ERROR) / DEATH, stride);
}

// Of one scenario's runs. Those with pools are the slowest.
static size_t cost_of(const struct buf *runs)
{
    const struct run *first = (const void *)runs->data;
    return runs->length + (runs->length && first->scenario->pool ? SIZE_MAX / 2 : 0);
}

static int compare_costs(const void *a, const void *b)
{
    return (cost_of(a) > cost_of(b)) - (cost_of(a) < cost_of(b));
}

// The short scenarios come first, which saves minutes.
static bool is_needed(struct site *site)
{
    idle_site = site->name;
    *now.problem = '\0';
    qsort(site->runs, ARRAY_LEN(site->runs), sizeof *site->runs, compare_costs);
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
    print_message(
        "%zu runs, %zu power cuts, %zu different states recovered, %zu with a pool absent, "
        "%zu after an older release\n",
        totals.runs, totals.cuts, totals.states, totals.absences, totals.downgrades);
    if (!may_mount)
        skip();
    size_t count = 0, needed = 0;
    for (; sites[count].name; count++)
        needed += is_needed(&sites[count]);
    assert_in_range(count, 20, MOST_SITES);
    assert_int_equal(needed, count);
}

// In memory, since the store is made some thousand times. Without mounts the pools are apart in the
// model alone.
static bool make_scratch(void)
{
    if (!mkdtemp(scratch[0]) || !mkdtemp(scratch[1]) || chdir(scratch[1]) < 0)
        return false;
    for (size_t i = 0; i < ARRAY_LEN(mount_points); i++)
        if (mkdir(mount_points[i], 0755) < 0 ||
            (may_mount && mount("tmpfs", mount_points[i], "tmpfs", 0, "size=1g") < 0))
            return false;
    return true;
}

static bool remove_scratch(void)
{
    struct err err;
    if (chdir(scratch[1]) < 0)
        return false;
    for (size_t i = 0; may_mount && i < ARRAY_LEN(mount_points); i++)
        umount2(mount_points[i], MNT_DETACH);
    bool is_removed = chdir("..") == 0;
    for (size_t i = 0; is_removed && i < ARRAY_LEN(scratch); i++)
        if (tree_remove(AT_FDCWD, strrchr(scratch[i], '/') + 1, NULL, &err) < 0) {
            print_error("remove %s: %s\n", scratch[i], err.msg);
            is_removed = false;
        }
    return is_removed;
}

int main(int argc, char **argv)
{
    may_mount = access("/dev/loop-control", W_OK) == 0 && unshare(CLONE_NEWNS) == 0 &&
                mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0;
    if (!make_scratch())
        return 1;
    extra_subsets = strtoul(str_or(getenv("CRASH_SUBSETS"), "0"), NULL, 10);
    disk.on_change = cut_power;
    disk.on_flush = note_flush;
    log_setup(LOG_LEVEL_ERROR - 1, false); // silent, since errors are the point
    // A process's first loop opens descriptors that stay.
    uv_loop_close(uv_default_loop());

    struct CMUnitTest tests[ARRAY_LEN(scenarios) + 1];
    size_t count = 0;
    for (size_t i = 0; i < ARRAY_LEN(scenarios); i++)
        if (left_out_of(&scenarios[i]) != ALL_RUNS)
            tests[count++] = (struct CMUnitTest){scenarios[i].name, survives_every_fault,
                                                 .initial_state = (void *)&scenarios[i]};
    tests[count++] = (struct CMUnitTest)cmocka_unit_test(no_flush_can_be_left_out);
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    int failures = _cmocka_run_group_tests("crash points", tests, count, NULL, NULL);
    return !remove_scratch() || failures;
}
