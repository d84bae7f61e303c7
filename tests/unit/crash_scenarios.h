// The operations that the crash-point test interrupts, the store that they start from, and a
// description of items that tells whole ones from the rest.
#pragma once

#include "volume_rig.h"

#include <sys/stat.h>

#include "archive/gzip.h"
#include "archive/tar.h"
#include "store/store.h"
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
};

enum form { DIRECTORY, RAW, EXT4 };

// All but a first boot start with the volume "v", which holds "later", and with its snapshot "s"
// and an archive, which hold "earlier".
struct scenario {
    const char *name;
    enum verb verb;
    enum form form;
    const char *after, *midway; // descriptions of the item that it is about
};

#define ABSENT "absent"
#define V_AT_FIRST "8192 later provisional"
#define S_AT_FIRST "8192 earlier"
#define V_EXPANDING "8192 later provisional expanding"

static const struct scenario scenarios[] = {
    {"first boot", FIRST_BOOT, DIRECTORY, "16384 empty"},
    {"create a directory", CREATE, DIRECTORY, "16384 empty"},
    {"create a raw image", CREATE, RAW, "16384 empty"},
    {"create an ext4 image", CREATE, EXT4, "16384 empty"},
    {"restore a directory", RESTORE, DIRECTORY, "16384 earlier"},
    {"restore an image", RESTORE, RAW, "16384 earlier"},
    {"clone a directory", CLONE, DIRECTORY, "16384 later"},
    {"clone an image", CLONE, RAW, "16384 later"},
    {"import a directory", IMPORT, DIRECTORY, "16384 earlier released"},
    {"import a raw image", IMPORT, RAW, "16384 earlier released"},
    {"import an ext4 image", IMPORT, EXT4, "16384 earlier released"},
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
};

enum { SECOND_BLOCK = 4096 };

static struct rig rig = {.options.state_dir = "var/state"};

static inline bool makes_an_item(const struct scenario *scenario)
{
    return scenario->verb <= SNAPSHOT;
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

// Runs the operation, and what it leaves to the background.
static inline void perform(const struct scenario *scenario, struct volume_waiter waiter)
{
    enum verb verb = scenario->verb;
    const char *snapshot_id = rig_snapshot_id(&rig, "s");
    struct volume_spec spec = {
        .name = "new",
        .required_bytes = 16384,
        .parameters = json_build(&rig.arena, "{" NO_WAITING ", type: %s}",
                                 scenario->form == DIRECTORY ? "directory" : "image"),
        .block = scenario->form == RAW,
        .source_id = verb == RESTORE ? snapshot_id : (verb == CLONE ? "v" : NULL),
        .source_kind = verb == RESTORE ? ITEM_SNAPSHOT : ITEM_VOLUME};
    struct transfer transfer = {.cancel = NULL};
    auto_close int fd = open(verb == IMPORT ? "archive" : "var/state/volumes/v/data", O_RDONLY);
    if (verb <= CLONE)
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
    else
        volume_stage(rig.volumes, &(struct mount_spec){"v", "/unused"}, waiter);
    rig_run(&rig);
}

// Each text is in two places, so that half a copy shows.
static inline void fill_v(enum form form, const char *text)
{
    if (form != RAW) {
        put_file("var/state/volumes/v/data/a", text);
        put_file("var/state/volumes/v/data/folder/b", text);
        return;
    }
    auto_close int fd = open("var/state/volumes/v/data", O_WRONLY);
    for (off_t at = 0; at <= SECOND_BLOCK; at += SECOND_BLOCK)
        assert_true(pwrite(fd, text, strlen(text) + 1, at) > 0);
}

// In an empty working directory.
static inline void set_scene(const struct scenario *scenario)
{
    bool raw = scenario->form == RAW;
    struct err err = {0};
    struct reply reply;
    rig_open(&rig);
    assert_done(rig_create(&rig, (struct volume_spec){"v", .required_bytes = 8192, .block = raw,
                                                      .provisional = true}));
    fill_v(scenario->form, "earlier");
    start_snapshot("s", into(&reply));
    rig_run(&rig);
    assert_done(reply);

    auto_close int data_fd = open("var/state/volumes/v/data", O_RDONLY);
    auto_close int fd = open("archive", O_WRONLY | O_CREAT, 0600);
    struct fd_sink file = fd_sink(fd, &(struct copy_control){0});
    auto_gzip_sink struct gzip_sink gzip = gzip_sink(&file.sink);
    assert_ok((raw ? tar_write_image : tar_write_tree)(&gzip.sink, "", data_fd, &err), &err);
    fill_v(scenario->form, "later");
    rig_close(&rig);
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

static inline const char *describe_data(const struct record *record)
{
    const char *data = arena_printf(&rig.arena, "var/state/%s/%s/data",
                                    store_directory_name(record->kind), record->id);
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
    if (status.st_size < record->bytes || status.st_size > record_stored_bytes(record))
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
    return arena_printf(
        &rig.arena, "%lld %s%s%s%s%s", (long long)record->bytes, describe_data(record),
        record->pv_uid ? " bound" : "", record->provisional ? " provisional" : "",
        record->released ? " released" : "", record->expanding_to_bytes ? " expanding" : "");
}

static inline const char *describe_subject(const struct scenario *scenario)
{
    bool is_snapshot = scenario->verb == SNAPSHOT || scenario->verb == DELETE_SNAPSHOT;
    return describe(is_snapshot ? ITEM_SNAPSHOT : ITEM_VOLUME, subject_name(scenario));
}

static inline const char *subject_at_first(const struct scenario *scenario)
{
    if (makes_an_item(scenario))
        return ABSENT;
    return scenario->verb == DELETE_SNAPSHOT ? S_AT_FIRST : V_AT_FIRST;
}
