// A store in the working directory, with a loop to run its operations on.
#pragma once

#include "working_dir.h"

#include "base/str.h"
#include "volume/group.h"
#include "volume/kept.h"
#include "volume/loading.h"
#include "volume/state.h"

#define MIB (INT64_C(1) << 20)

struct rig {
    uv_loop_t loop;
    struct jobs *jobs;
    struct volumes *volumes;
    struct volumes_options options;
    struct arena arena;
};

struct reply {
    int calls, code;
    unsigned order; // among all replies
    bool has_record;
    char message[512];
};

static inline void reply_done(void *context, const struct record *record, const struct err *err)
{
    static unsigned replies;
    struct reply *reply = context;
    reply->calls++;
    reply->order = ++replies;
    reply->code = err ? err->code : 0;
    reply->has_record = record != NULL;
    snprintf(reply->message, sizeof reply->message, "%s", err ? err->msg : "");
}

static inline struct volume_waiter into(struct reply *reply)
{
    *reply = (struct reply){0};
    return (struct volume_waiter){reply_done, reply};
}

// Until every operation and all background work is done.
static inline void rig_run(struct rig *rig)
{
    uv_run(&rig->loop, UV_RUN_DEFAULT);
}

// Keeps the options that are set, and so may follow rig_close.
static inline int rig_try_open(struct rig *rig, struct err *err)
{
    rig->options.state_dir = str_or(rig->options.state_dir, "state");
    rig->options.marker_dir = "markers";
    rig->options.runtime_dir = "run";
    uv_loop_init(&rig->loop);
    rig->jobs = jobs_new(&rig->loop);
    int r = volumes_open(&rig->loop, rig->jobs, &rig->options, &rig->volumes, err);
    if (r == 0 && (r = volumes_finish_loading(rig->volumes, &rig->loop, err)) < 0) {
        volumes_stop(rig->volumes);
        uv_run(&rig->loop, UV_RUN_DEFAULT);
        volumes_free(rig->volumes);
        rig->volumes = NULL;
    }
    if (r < 0)
        jobs_free(rig->jobs);
    // The loop would never run dry while an item is kept.
    for (size_t i = 0; r == 0 && i < rig->volumes->pool_count; i++)
        uv_unref((uv_handle_t *)&rig->volumes->disks[i].keeper.timer);
    rig_run(rig);
    if (r < 0)
        assert_int_equal(uv_loop_close(&rig->loop), 0);
    return r;
}

static inline void rig_open(struct rig *rig)
{
    struct err err = {0};
    assert_ok(rig_try_open(rig, &err), &err);
}

static inline void rig_close(struct rig *rig)
{
    volumes_stop(rig->volumes);
    rig_run(rig);
    volumes_free(rig->volumes);
    jobs_free(rig->jobs);
    rig_run(rig);
    assert_int_equal(uv_loop_close(&rig->loop), 0);
    arena_free(&rig->arena);
}

static inline void rig_note_look(void *has_looked)
{
    *(bool *)has_looked = true;
}

// Has each pool looked at now, as happens every few seconds.
static inline void rig_look_at_pools(struct rig *rig)
{
    bool has_looked = false;
    volumes_refresh_pools(rig->volumes, rig_note_look, &has_looked);
    rig_run(rig);
    assert_true(has_looked);
}

static inline struct reply rig_create(struct rig *rig, struct volume_spec spec)
{
    struct reply reply;
    volume_create(rig->volumes, &spec, into(&reply));
    rig_run(rig);
    return reply;
}

static inline struct reply rig_snapshot(struct rig *rig, const char *name, const char *volume_id)
{
    struct reply reply;
    snapshot_create(rig->volumes, &(struct snapshot_spec){.name = name, .volume_id = volume_id},
                    into(&reply));
    rig_run(rig);
    return reply;
}

static inline const char *rig_snapshot_id(struct rig *rig, const char *name)
{
    return snapshot_id_for(&rig->arena, name, volumes_store_id(rig->volumes));
}

static inline const struct record *rig_volume(struct rig *rig, const char *id)
{
    return volumes_find(rig->volumes, ITEM_VOLUME, id);
}

// NULL-terminated.
static inline const struct kept_item **rig_kept(struct rig *rig)
{
    const struct kept_item **all =
        arena_alloc(&rig->arena, (rig->volumes->kept.count + 1) * sizeof *all);
    size_t count = 0;
    LIST_FOREACH (struct kept_item, kept, volumes_kept(rig->volumes))
        all[count++] = kept;
    return all;
}

// Has the keeper start a round now.
static inline void rig_start_keeper(struct rig *rig, void (*done)(void *context), void *context)
{
    uv_handle_t *timer = (uv_handle_t *)&rig->volumes->disks->keeper.timer;
    keeper_make_room(rig->volumes->disks, done, context);
    uv_ref(timer);
    uv_run(&rig->loop, UV_RUN_NOWAIT);
    uv_unref(timer);
}

static inline void assert_reply(struct reply reply, int code, const char *part)
{
    assert_int_equal(reply.calls, 1);
    if (reply.code != code)
        fail_msg("expected %d, got %d: %s", code, reply.code, reply.message);
    assert_contains(reply.message, part);
}

static inline void assert_done(struct reply reply)
{
    assert_reply(reply, 0, "");
}

static inline size_t count_entries(const char *path)
{
    auto_arena struct arena arena = {0};
    struct err err = {0};
    const char **names;
    assert_ok(dir_list(AT_FDCWD, path, &arena, &names, &err), &err);
    return strv_length(names);
}

static inline void assert_file_has(const char *path, const char *part)
{
    auto_buf struct buf text = {0};
    struct err err = {0};
    assert_ok(file_read(AT_FDCWD, path, MIB, &text, &err), &err);
    assert_contains(buf_text(&text), part);
}

static inline void rig_undo_rollback(struct rig *rig, const char *id, struct volume_waiter waiter)
{
    auto_arena struct arena arena = {0};
    const struct kept_item **replaced =
        volumes_kept_of_rollback(rig->volumes, id, 1, false, &arena);
    assert_non_null(*replaced);
    volume_undo_rollback(rig->volumes, replaced, waiter);
}
