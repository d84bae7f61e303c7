// The operations that the crash-point test interrupts, the store that they start from, and a
// description of items that tells whole ones from the rest.
#pragma once

#include "disk_model.h"
#include "volume_rig.h"

#include <sys/stat.h>

#include "archive/gzip.h"
#include "archive/tar.h"
#include "store/moves.h"
#include "volume/transfer.h"

enum verb {
    FIRST_BOOT,
    CREATE,
    RESTORE,
    CLONE,
    IMPORT,
    IMPORT_FOLDER,
    SNAPSHOT,
    DELETE,
    DELETE_SNAPSHOT,
    EXPAND,
    ROLL_BACK,
    BIND,
    RELEASE,
    STAGE,
    // These are about several items, or keep one.
    TAKE_GROUP,
    DELETE_GROUP,
    DELETE_UNDOABLY,
    UNDELETE_ALL,
    UNDELETE_FIRST,
    ERASE_ALL,
    EXPIRE,
    ROLL_BACK_ALONE,
    ROLL_BACK_GROUP,
    UNDO_ROLLBACK,
    MOVE,
    START_POOL, // for the first time, and make a volume in it
};

enum form { DIRECTORY, RAW, EXT4 };

// What of a scenario is too slow for the unit tier.
enum soak_share { NO_RUN, MOST_FAULTS, ALL_FAULTS, ALL_RUNS };

// All but a first boot start with the volume "v", which holds "later", and with its snapshot "s"
// and an archive, which hold "earlier". From TAKE_GROUP on, they start with the volumes "v" and
// "w", a raw image, and with their group snapshot, and are described by all that is in the store.
// A move starts with "v" and its snapshots "s" and, for a directory, "t".
struct scenario {
    const char *name;
    enum verb verb;
    enum form form;
    const char *after, *midway; // descriptions of the item that it is about
    const char *before;         // from TAKE_GROUP on
    enum verb preludes[2];      // which lead up to that
    bool keeps_nothing;
    enum soak_share left_to_soak;
    // The pool of "v" at first, and the one that it moves to, or that "w" or a new volume is in.
    // Both are set or neither. Each pool is on a filesystem of its own.
    const char *pool, *other_pool;
    // Follows once it has succeeded, and must not be undone by what is left of it.
    const struct scenario *sequel;
};

#define ABSENT "absent"
#define V_AT_FIRST "8192 later provisional"
#define S_AT_FIRST "8192 earlier"
#define V_EXPANDING "8192 later provisional expanding"

#define VOLUMES(text) "v: 8192 " text "; w: 8192 " text "; "
#define GROUP "g-v: 8192 earlier; g-w: 8192 earlier; "
#define GROUP_KEPT "deleted g-v: earlier; deleted g-w: earlier; "
#define REPLACED(text) "replaced v: " text "; replaced w: " text "; "
#define AT_FIRST VOLUMES("later") GROUP
#define WITHOUT_V "w: 8192 later; " GROUP "deleted v: later; "
#define THREE_KEPT "w: 8192 later; " GROUP_KEPT "deleted v: later; "
#define V_ROLLED_BACK "v: 8192 earlier; w: 8192 later; " GROUP "replaced v: later; "
#define ROLLED_BACK VOLUMES("earlier") GROUP REPLACED("later")

#define IN_DEFAULT "; "
#define IN_A " in a; "
#define IN_B " in b; "
#define IMAGE(place) "v: 8192 later" place "s: 8192 earlier" place
#define TREE(place) IMAGE(place) "t: 8192 midday" place
#define APART(v, w) "v: 8192 later" v "w: 8192 later" w
#define GROUP_APART(v, w) APART(v, w) "g-v: 8192 later" v "g-w: 8192 later" w
#define NOTHING "nothing"

static const struct scenario moving_back = {"move back",
                                            MOVE,
                                            RAW,
                                            IMAGE(IN_DEFAULT),
                                            .before = IMAGE(IN_A),
                                            .pool = "a",
                                            .other_pool = "default"};

static const struct scenario undeleting_a_member = {
    "undelete a member", UNDELETE_FIRST, DIRECTORY,
    VOLUMES("later") "g-v: 8192 earlier; deleted g-w: earlier; ",
    .before = VOLUMES("later") GROUP_KEPT};

static const struct scenario scenarios[] = {
    {"first boot", FIRST_BOOT, DIRECTORY, "16384 empty"},
    {"create a directory", CREATE, DIRECTORY, "16384 empty"},
    {"create a raw image", CREATE, RAW, "16384 empty"},
    {"create an ext4 image", CREATE, EXT4, "16384 empty", .left_to_soak = ALL_FAULTS},
    {"restore a directory", RESTORE, DIRECTORY, "16384 earlier"},
    {"restore an image", RESTORE, RAW, "16384 earlier"},
    {"clone a directory", CLONE, DIRECTORY, "16384 later"},
    {"clone an image", CLONE, RAW, "16384 later"},
    {"import a directory", IMPORT, DIRECTORY, "16384 earlier released"},
    {"import a raw image", IMPORT, RAW, "16384 earlier released"},
    {"import an ext4 image", IMPORT, EXT4, "16384 earlier released", .left_to_soak = ALL_FAULTS},
    {"import from a folder", IMPORT_FOLDER, DIRECTORY, "16384 later released"},
    {"snapshot a directory", SNAPSHOT, DIRECTORY, "8192 later"},
    {"snapshot an image", SNAPSHOT, RAW, "8192 later"},
    {"delete a directory", DELETE, DIRECTORY, ABSENT},
    {"delete an image", DELETE, RAW, ABSENT},
    {"delete a directory's snapshot", DELETE_SNAPSHOT, DIRECTORY, ABSENT},
    {"delete an image's snapshot", DELETE_SNAPSHOT, RAW, ABSENT},
    {"expand a directory", EXPAND, DIRECTORY, "16384 later provisional", V_EXPANDING},
    {"expand an image", EXPAND, RAW, "16384 later provisional", V_EXPANDING},
    {"roll back a directory", ROLL_BACK, DIRECTORY, "8192 earlier provisional"},
    {"roll back an image", ROLL_BACK, RAW, "8192 earlier provisional"},
    {"bind", BIND, DIRECTORY, "8192 later bound"},
    {"release", RELEASE, DIRECTORY, "8192 later provisional released"},
    {"first mount", STAGE, DIRECTORY, "8192 later"},
    {"take a group", TAKE_GROUP, DIRECTORY, VOLUMES("later") "g-v: 8192 later; g-w: 8192 later; ",
     .before = VOLUMES("later")},
    {"delete a group", DELETE_GROUP, DIRECTORY, VOLUMES("later") GROUP_KEPT, .before = AT_FIRST,
     .sequel = &undeleting_a_member},
    {"erase a group at once", DELETE_GROUP, DIRECTORY, VOLUMES("later"), .before = AT_FIRST,
     .keeps_nothing = true},
    {"keep a deleted directory", DELETE_UNDOABLY, DIRECTORY, WITHOUT_V, .before = AT_FIRST},
    {"keep a deleted image", DELETE_UNDOABLY, RAW, WITHOUT_V, .before = AT_FIRST},
    {"undelete a volume", UNDELETE_ALL, DIRECTORY, AT_FIRST, .before = WITHOUT_V,
     .preludes = {DELETE_UNDOABLY}},
    {"undelete a volume and a group", UNDELETE_ALL, DIRECTORY, AT_FIRST, .before = THREE_KEPT,
     .preludes = {DELETE_GROUP, DELETE_UNDOABLY}},
    {"erase a kept volume", ERASE_ALL, DIRECTORY, "w: 8192 later; " GROUP, .before = WITHOUT_V,
     .preludes = {DELETE_UNDOABLY}},
    {"erase several kept items", ERASE_ALL, DIRECTORY, "w: 8192 later; ", .before = THREE_KEPT,
     .preludes = {DELETE_GROUP, DELETE_UNDOABLY}},
    {"a kept group expires", EXPIRE, DIRECTORY, VOLUMES("later"),
     .before = VOLUMES("later") GROUP_KEPT, .preludes = {DELETE_GROUP}},
    {"roll back and keep the data", ROLL_BACK_ALONE, DIRECTORY, V_ROLLED_BACK, .before = AT_FIRST},
    {"roll back a group", ROLL_BACK_GROUP, DIRECTORY, ROLLED_BACK, .before = AT_FIRST},
    {"roll back a group and keep nothing", ROLL_BACK_GROUP, RAW, VOLUMES("earlier") GROUP,
     .before = AT_FIRST, .keeps_nothing = true},
    {"undo a group's rollback", UNDO_ROLLBACK, DIRECTORY, AT_FIRST REPLACED("earlier"),
     .before = ROLLED_BACK, .preludes = {ROLL_BACK_GROUP}},
    {"undo a rollback after an expansion", UNDO_ROLLBACK, RAW,
     "v: 16384 later; w: 8192 later; " GROUP "replaced v: earlier; ",
     .before = "v: 16384 earlier; w: 8192 later; " GROUP "replaced v: later; ",
     .preludes = {ROLL_BACK_ALONE, EXPAND}},
    {"start a pool", START_POOL, DIRECTORY, "new: 16384 empty" IN_A, .before = NOTHING,
     .pool = "default", .other_pool = "a", .left_to_soak = MOST_FAULTS},
    {"take a group of one in the pool default", TAKE_GROUP, RAW, "v: 8192 later; g-v: 8192 later; ",
     .before = "v: 8192 later; ", .pool = "default", .other_pool = "default",
     .left_to_soak = ALL_FAULTS},
    {"take a group led by the pool default", TAKE_GROUP, RAW, GROUP_APART(IN_DEFAULT, IN_A),
     .before = APART(IN_DEFAULT, IN_A), .pool = "default", .other_pool = "a",
     .left_to_soak = ALL_FAULTS},
    {"take a group led by another pool", TAKE_GROUP, RAW, GROUP_APART(IN_A, IN_DEFAULT),
     .before = APART(IN_A, IN_DEFAULT), .pool = "a", .other_pool = "default",
     .left_to_soak = MOST_FAULTS},
    {"take a group of two other pools", TAKE_GROUP, DIRECTORY, GROUP_APART(IN_A, IN_B),
     .before = APART(IN_A, IN_B), .pool = "a", .other_pool = "b", .left_to_soak = ALL_RUNS},
    {"move a directory to a pool", MOVE, DIRECTORY, TREE(IN_A), .before = TREE(IN_DEFAULT),
     .pool = "default", .other_pool = "a", .left_to_soak = ALL_FAULTS},
    {"move a directory from a pool", MOVE, DIRECTORY, TREE(IN_DEFAULT), .before = TREE(IN_A),
     .pool = "a", .other_pool = "default", .left_to_soak = ALL_FAULTS},
    {"move an image to a pool", MOVE, RAW, IMAGE(IN_A), .before = IMAGE(IN_DEFAULT),
     .pool = "default", .other_pool = "a", .left_to_soak = MOST_FAULTS},
    {"move an image from a pool", MOVE, RAW, IMAGE(IN_DEFAULT), .before = IMAGE(IN_A), .pool = "a",
     .other_pool = "default", .left_to_soak = ALL_FAULTS},
    {"move an image between two other pools", MOVE, RAW, IMAGE(IN_B), .before = IMAGE(IN_A),
     .pool = "a", .other_pool = "b", .left_to_soak = ALL_FAULTS},
    {"move an image to a pool and back", MOVE, RAW, IMAGE(IN_A), .before = IMAGE(IN_DEFAULT),
     .pool = "default", .other_pool = "a", .sequel = &moving_back, .left_to_soak = ALL_RUNS},
};

enum { NOTE_OFFSET = 2048, SECOND_BLOCK = 4096, KEEP_MS = 60 * 60 * 1000 };

static struct rig rig = {.options.state_dir = "var/state"};

// The working directory of the scenarios without pools, and of those with. That has the mount
// points.
static char scratch[2][32] = {"/dev/shm/orlop-crash-XXXXXX", "/dev/shm/orlop-crash-XXXXXX"};
static const char *const mount_points[] = {"disk-a", "disk-b"};

static inline struct pool *pool_named(const char *name)
{
    struct err err;
    struct pool *pool = volumes_pool_named(rig.volumes, name, &err);
    assert_non_null(pool);
    return pool;
}

static inline const char *path_in(const struct pool *pool, const char *path)
{
    return str_join(&rig.arena, pool->store_path, "/", path, NULL);
}

static inline const char *data_path(const struct record *record)
{
    const char *item = store_item_path(&rig.arena, record->kind, record->id);
    return path_in(volumes_pool_of(rig.volumes, record), str_join(&rig.arena, item, "/data", NULL));
}

static inline bool starts_unopened(const struct scenario *scenario)
{
    return scenario->verb == FIRST_BOOT || scenario->verb == START_POOL;
}

static inline bool makes_an_item(const struct scenario *scenario)
{
    return scenario->verb <= SNAPSHOT;
}

static inline bool works_on_a_full_disk(const struct scenario *scenario)
{
    enum verb verb = scenario->verb;
    return !makes_an_item(scenario) && verb != EXPAND && verb != ROLL_BACK && verb != TAKE_GROUP &&
           verb < ROLL_BACK_ALONE;
}

// The others would fail or do more, so a person looks at what there is before trying them again.
static inline bool can_be_repeated(const struct scenario *scenario)
{
    return scenario->verb <= DELETE_UNDOABLY;
}

static inline const char *subject_name(const struct scenario *scenario)
{
    return makes_an_item(scenario) ? "new" : scenario->verb == DELETE_SNAPSHOT ? "s" : "v";
}

// A crash-consistent copy waits for fresh files to settle, and writes the same things.
#define NO_WAITING "consistency: best-effort"

static inline void start_snapshot(const char *name, struct volume_waiter waiter)
{
    struct snapshot_spec spec = {name, "v", json_build(&rig.arena, "{" NO_WAITING "}")};
    snapshot_create(rig.volumes, &spec, waiter);
}

static inline void tell_of_expiry(void *context)
{
    const struct volume_waiter *waiter = context;
    static const struct err failure = {.code = -EIO, .msg = "items are still kept"};
    waiter->done(waiter->context, NULL, *rig_kept(&rig) ? &failure : NULL);
}

static inline void perform_on_several(enum verb verb, struct volume_waiter waiter)
{
    const char *volumes[] = {"v", verb != ROLL_BACK_ALONE && rig_volume(&rig, "w") ? "w" : NULL,
                             NULL};
    const char *members[] = {rig_snapshot_id(&rig, "g-v"), rig_snapshot_id(&rig, "g-w"), NULL};
    const struct group_spec group = {"g", volumes, volumes,
                                     json_build(&rig.arena, "{" NO_WAITING "}")};
    const struct kept_item **kept = rig_kept(&rig);
    struct transfer transfer = {.cancel = NULL};
    if (verb == UNDELETE_FIRST)
        kept[1] = NULL;
    if (verb == EXPIRE)
        rig.volumes->kept.running_offset_ms += 2 * (int64_t)KEEP_MS;

    if (verb == TAKE_GROUP)
        group_create(rig.volumes, &group, waiter);
    else if (verb == DELETE_GROUP)
        snapshots_delete_undoably(rig.volumes, members, waiter);
    else if (verb == DELETE_UNDOABLY)
        volume_delete_undoably(rig.volumes, "v", waiter);
    else if (verb <= UNDELETE_FIRST)
        kept_undelete(rig.volumes, kept, &(struct record_owner){.name = "renamed"}, waiter);
    else if (verb == ERASE_ALL)
        kept_erase(rig.volumes, kept, waiter);
    else if (verb == EXPIRE)
        rig_start_keeper(&rig, tell_of_expiry, &waiter);
    else if (verb <= ROLL_BACK_GROUP)
        volumes_roll_back(rig.volumes, volumes, members, &transfer, waiter);
    else
        rig_undo_rollback(&rig, "v", waiter);
    rig_run(&rig);
}

// Runs the operation, and what it leaves to the background.
static inline void perform(const struct scenario *scenario, struct volume_waiter waiter)
{
    enum verb verb = scenario->verb;
    const char *snapshot_id = rig_snapshot_id(&rig, "s");
    struct volume_spec spec = {
        .name = "new",
        .required_bytes = 16384,
        .parameters =
            json_build(&rig.arena, "{" NO_WAITING ", type: %s, pool: %s}",
                       scenario->form == DIRECTORY ? "directory" : "image", scenario->other_pool),
        .block = scenario->form == RAW,
        .source_id = verb == RESTORE ? snapshot_id : (verb == CLONE ? "v" : NULL),
        .source_kind = verb == RESTORE ? ITEM_SNAPSHOT : ITEM_VOLUME};
    struct transfer transfer = {.cancel = NULL};
    auto_close int fd = open(verb == IMPORT ? "archive" : "var/state/volumes/v/data", O_RDONLY);
    if (verb <= CLONE || verb == START_POOL)
        volume_create(rig.volumes, &spec, waiter);
    else if (verb <= IMPORT_FOLDER)
        volume_import(rig.volumes, &spec, fd, &transfer, waiter);
    else if (verb == SNAPSHOT)
        start_snapshot("new", waiter);
    else if (verb == DELETE)
        volume_delete(rig.volumes, "v", waiter);
    else if (verb == DELETE_SNAPSHOT)
        snapshot_delete(rig.volumes, snapshot_id, waiter);
    else if (verb == EXPAND)
        volume_expand(rig.volumes, "v", 16384, waiter);
    else if (verb == ROLL_BACK)
        volumes_roll_back(rig.volumes, (const char *[]){"v", NULL},
                          (const char *[]){snapshot_id, NULL}, &transfer, waiter);
    else if (verb == BIND)
        volume_bind(rig.volumes, "v", &(struct record_owner){.name = "claim"}, "pv", waiter);
    else if (verb == RELEASE)
        volume_release(rig.volumes, "v", waiter);
    else if (verb == STAGE)
        volume_stage(rig.volumes, &(struct mount_spec){"v", "/unused"}, waiter);
    else if (verb == MOVE)
        volume_move(rig.volumes, "v", pool_named(scenario->other_pool), &transfer, waiter);
    else
        perform_on_several(verb, waiter);
    rig_run(&rig);
}

// Each text is in two places, so that half a copy shows.
static inline void fill(const char *id, enum form form, const char *text)
{
    const char *data = data_path(rig_volume(&rig, id));
    if (form != RAW) {
        put_file(str_join(&rig.arena, data, "/a", NULL), text);
        put_file(str_join(&rig.arena, data, "/folder/b", NULL), text);
        return;
    }
    auto_close int fd = open(data, O_WRONLY);
    for (off_t at = 0; at <= SECOND_BLOCK; at += SECOND_BLOCK)
        assert_true(pwrite(fd, text, strlen(text) + 1, at) > 0);
}

// A note is a third text in a volume, which a pod changes while Orlop is at work. It is no part of
// a description. Any thread.
static inline int open_note(const char *data, int flags, off_t *ret_offset)
{
    auto_free char *path = xprintf("%s/note", data);
    int fd = open(path, flags, 0644);
    bool is_image = fd < 0 && errno == ENOTDIR;
    *ret_offset = is_image ? NOTE_OFFSET : 0;
    return is_image ? open(data, flags, 0644) : fd;
}

// Returns the file that it has changed.
static inline struct stat write_note(const char *data, const char *text)
{
    off_t offset;
    struct stat status;
    auto_close int fd = open_note(data, O_WRONLY | O_CREAT, &offset);
    assert_true(pwrite(fd, text, strlen(text) + 1, offset) > 0);
    assert_int_equal(fstat(fd, &status), 0);
    return status;
}

static inline const char *read_note(const char *data)
{
    off_t offset;
    char *text = arena_alloc(&rig.arena, 64);
    auto_close int fd = open_note(data, O_RDONLY, &offset);
    return pread(fd, text, 63, offset) < 0 ? "missing" : text;
}

#define FIRST_NOTE "untouched"

static inline void perform_prelude(enum verb verb)
{
    struct reply reply;
    perform(&(struct scenario){.verb = verb}, into(&reply));
    assert_done(reply);
}

static inline void set_scene_of_several(const struct scenario *scenario)
{
    rig_open(&rig);
    assert_done(
        rig_create(&rig, (struct volume_spec){"v", .required_bytes = 8192,
                                              .block = scenario->form == RAW, .owner.name = "v"}));
    assert_done(rig_create(
        &rig, (struct volume_spec){"w", .required_bytes = 8192, .block = true, .owner.name = "w"}));
    fill("v", scenario->form, "earlier");
    fill("w", RAW, "earlier");
    if (scenario->verb != TAKE_GROUP)
        perform_prelude(TAKE_GROUP);
    fill("v", scenario->form, "later");
    fill("w", RAW, "later");
    for (size_t i = 0; i < ARRAY_LEN(scenario->preludes) && scenario->preludes[i]; i++)
        perform_prelude(scenario->preludes[i]);
    rig_close(&rig);
}

static inline void fill_and_snapshot(enum form form, const char *text, const char *name)
{
    struct reply reply;
    fill("v", form, text);
    start_snapshot(name, into(&reply));
    rig_run(&rig);
    assert_done(reply);
}

static inline void create_in(const char *pool, const char *id, enum form form)
{
    assert_done(
        rig_create(&rig, (struct volume_spec){id, json_build(&rig.arena, "{pool: %s}", pool),
                                              .required_bytes = 8192, .block = form == RAW}));
    write_note(data_path(rig_volume(&rig, id)), FIRST_NOTE);
}

static inline void set_scene_of_pools(const struct scenario *scenario)
{
    if (scenario->verb == START_POOL)
        rig.options.pools.count = 0;
    rig_open(&rig);
    if (scenario->verb != START_POOL)
        create_in(scenario->pool, "v", scenario->form);
    if (scenario->verb == TAKE_GROUP && !str_eq(scenario->pool, scenario->other_pool)) {
        create_in(scenario->other_pool, "w", RAW);
        fill("w", RAW, "later");
    }
    if (scenario->verb == MOVE)
        fill_and_snapshot(scenario->form, "earlier", "s");
    // It shares the note's file with the one before.
    if (scenario->verb == MOVE && scenario->form == DIRECTORY)
        fill_and_snapshot(scenario->form, "midday", "t");
    if (scenario->verb != START_POOL)
        fill("v", scenario->form, "later");
    rig_close(&rig);
}

static inline void set_scene_of_one(const struct scenario *scenario)
{
    bool raw = scenario->form == RAW;
    struct err err = {0};
    rig_open(&rig);
    assert_done(rig_create(&rig, (struct volume_spec){"v", .required_bytes = 8192, .block = raw,
                                                      .provisional = true}));
    fill_and_snapshot(scenario->form, "earlier", "s");

    auto_close int data_fd = open("var/state/volumes/v/data", O_RDONLY);
    auto_close int fd = open("archive", O_WRONLY | O_CREAT, 0600);
    struct fd_sink file = fd_sink(fd, &(struct copy_control){0});
    auto_gzip_sink struct gzip_sink gzip = gzip_sink(&file.sink);
    assert_ok((raw ? tar_write_image : tar_write_tree)(&gzip.sink, "", data_fd, &err), &err);
    fill("v", scenario->form, "later");
    rig_close(&rig);
}

// Also enters its working directory.
static inline void set_options(const struct scenario *scenario)
{
    static char paths[ARRAY_LEN(mount_points)][64];
    static struct config_pool pools[] = {{"a", paths[0]}, {"b", paths[1]}};
    for (size_t i = 0; i < ARRAY_LEN(pools); i++)
        snprintf(paths[i], sizeof paths[i], "%s/%s/orlop/pool", scratch[1], mount_points[i]);
    size_t count = !scenario->pool ? 0 : str_eq(scenario->other_pool, "b") ? 2 : 1;
    rig.options.pools = (struct config_pools){pools, count};
    assert_int_equal(chdir(scratch[count > 0]), 0);
    rig.options.keep_deleted_ms = scenario->before && !scenario->keeps_nothing ? KEEP_MS : 0;
}

static inline void set_scene(const struct scenario *scenario)
{
    set_options(scenario);
    disk_state_write(NULL);
    if (scenario->pool)
        set_scene_of_pools(scenario);
    else if (scenario->before)
        set_scene_of_several(scenario);
    else if (scenario->verb != FIRST_BOOT)
        set_scene_of_one(scenario);
}

static inline const char *read_text(const char *path, off_t offset)
{
    char *text = arena_alloc(&rig.arena, 64);
    auto_close int fd = open(path, O_RDONLY);
    return pread(fd, text, 63, offset) < 0 ? "missing" : text;
}

static inline const char *output_of(const char *command, const char *image)
{
    char *text = arena_alloc(&rig.arena, 64);
    FILE *output =
        popen(arena_printf(&rig.arena, "PATH=$PATH:/usr/sbin:/sbin; (%s) 2>/dev/null <%s", command,
                           image),
              "r");
    assert_non_null(output);
    fread(text, 1, 63, output);
    return pclose(output) == 0 ? text : "unsound";
}

static inline const char *describe_data(const struct record *record, const struct kept_item *kept)
{
    const char *data = kept ? path_in(kept->pool, arena_printf(&rig.arena, "%s/data", kept->path))
                            : data_path(record);
    const char *first, *second;
    struct stat status;
    if (stat(data, &status) < 0)
        return "missing";
    if (!record->type->is_file) {
        if (status.st_mode != (S_IFDIR | 0777))
            return "closed";
        if (count_entries(data) == 0)
            return "empty";
        first = read_text(arena_printf(&rig.arena, "%s/a", data), 0);
        second = read_text(arena_printf(&rig.arena, "%s/folder/b", data), 0);
        return *first && str_eq(first, second) ? first : "torn";
    }
    // An undo grows replaced data to its volume's size before it notes that.
    if (status.st_size < record->bytes || (status.st_size > record_stored_bytes(record) && !kept))
        return "of the wrong size";
    first = record->block ? read_text(data, 0)
                          : output_of("e2fsck -fn /dev/stdin >&2 && "
                                      "debugfs -R 'cat data/a' /dev/stdin",
                                      data);
    second = record->block ? read_text(data, SECOND_BLOCK)
                           : output_of("debugfs -R 'cat data/folder/b' /dev/stdin", data);
    return str_eq(first, second) ? str_or(first, "empty") : "torn";
}

static inline const char *describe(enum item_kind kind, const char *name)
{
    const struct record *record =
        volumes_find(rig.volumes, kind, kind == ITEM_SNAPSHOT ? rig_snapshot_id(&rig, name) : name);
    if (!record)
        return ABSENT;
    const struct pool *pool = volumes_pool_of(rig.volumes, record);
    return arena_printf(
        &rig.arena, "%lld %s%s%s%s%s%s", (long long)record->bytes, describe_data(record, NULL),
        record->pv_uid ? " bound" : "", record->provisional ? " provisional" : "",
        record->released ? " released" : "", record->expanding_to_bytes ? " expanding" : "",
        pool_is_default(pool) ? "" : str_join(&rig.arena, " in ", pool->settings.name, NULL));
}

// Without the store's id.
static inline const char *name_of(const struct record *record)
{
    return arena_printf(&rig.arena, "%.*s", (int)strcspn(record->id, "."), record->id);
}

static inline const char *describe_store(void)
{
    const char *text = "";
    for (int kind = 0; kind < ITEM_KINDS; kind++)
        for (const struct record **each = volumes_list(rig.volumes, kind, &rig.arena); *each;
             each++)
            text = arena_printf(&rig.arena, "%s%s: %s; ", text, name_of(*each),
                                describe(kind, name_of(*each)));
    LIST_FOREACH (struct kept_item, kept, volumes_kept(rig.volumes))
        text = arena_printf(&rig.arena, "%s%s %s: %s; ", text,
                            kept->kind == KEPT_REPLACED_DATA ? "replaced" : "deleted",
                            name_of(kept->record), describe_data(kept->record, kept));
    return str_or(text, NOTHING);
}

static inline const char *without_pools(const char *description)
{
    char *text = arena_strdup(&rig.arena, description);
    for (char *place; (place = strstr(text, " in "));) {
        const char *rest = strchr(place, ';');
        memmove(place, rest, strlen(rest) + 1);
    }
    return text;
}

static inline const char *describe_subject(const struct scenario *scenario)
{
    if (scenario->before)
        return describe_store();
    bool is_snapshot = scenario->verb == SNAPSHOT || scenario->verb == DELETE_SNAPSHOT;
    return describe(is_snapshot ? ITEM_SNAPSHOT : ITEM_VOLUME, subject_name(scenario));
}

static inline const char *subject_at_first(const struct scenario *scenario)
{
    if (scenario->before)
        return scenario->before;
    if (makes_an_item(scenario))
        return ABSENT;
    return scenario->verb == DELETE_SNAPSHOT ? S_AT_FIRST : V_AT_FIRST;
}
