#include "controllers/recovery/retention.h"

#include "controllers/reconcilers.h"
#include "controllers/store_steps.h"
#include "volume/group.h"

struct retention_note {
    char *key;      // "KIND ID", as for the reconciler
    const char *id; // within the key
    enum item_kind kind;
    bool retained, released;
};

static char *key_of(enum item_kind kind, const char *id)
{
    return xprintf("%s %s", item_kind_name(kind), id);
}

static void note_free(struct retention_note *note)
{
    if (note)
        free(note->key);
    free(note);
}

static bool is_saved(const struct retention_note *note, const struct record *record)
{
    return !record || (record->retained == note->retained && (record->released || !note->released));
}

static void leave_note(struct view *view, const struct record *record, bool retained, bool released)
{
    struct retention_note *note = xmalloc(sizeof *note);
    *note = (struct retention_note){key_of(record->kind, record->id), NULL, record->kind, retained,
                                    released};
    note->id = strchr(note->key, ' ') + 1;
    note_free(map_remove(&view->retention_notes, note->key));
    if (is_saved(note, record)) {
        note_free(note);
        return;
    }
    map_put(&view->retention_notes, note->key, note);
}

void retention_note_pv(struct view *view, const struct pv *pv)
{
    const struct record *volume =
        pv && view->volumes ? volumes_find(view->volumes, ITEM_VOLUME, pv->handle) : NULL;
    if (!volume || !str_eq(volume->pv_uid, pv->meta.uid))
        return;
    bool retains = !str_eq(pv->reclaim_policy, "Delete");
    leave_note(view, volume, retains, retains && str_eq(pv->phase, "Released"));
}

// A saved copy of a content cannot be told from the real one, so policy Delete never clears a
// snapshot's `retained`.
void retention_note_content(struct view *view, const struct content *content)
{
    const struct record *snapshot =
        view->volumes ? volumes_find(view->volumes, ITEM_SNAPSHOT, content_handle(content)) : NULL;
    if (snapshot && str_eq(content->deletion_policy, "Retain"))
        leave_note(view, snapshot, true, false);
}

void retention_note_group(struct view *view, const struct content *group_content)
{
    auto_arena struct arena arena = {0};
    if (!view->volumes || !str_eq(group_content->deletion_policy, "Retain"))
        return;
    for (const struct record **member =
             group_members(view->volumes, content_handle(group_content), &arena);
         *member; member++)
        leave_note(view, *member, true, false);
}

void retention_note_item(struct view *view, enum item_kind kind, const char *id)
{
    auto_free char *key = key_of(kind, id);
    const struct retention_note *note = map_get(&view->retention_notes, key);
    if (note && is_saved(note, volumes_find(view->volumes, kind, id)))
        note_free(map_remove(&view->retention_notes, key));
    if (kind == ITEM_VOLUME)
        VOLUME_PVS_FOREACH (pv, view, id)
            retention_note_pv(view, pv);
}

const char *retention_unsaved_key(const struct view *view, enum item_kind kind, const char *id)
{
    if (!id || view->retention_notes.count == 0)
        return NULL;
    auto_free char *key = key_of(kind, id);
    const struct retention_note *note = map_get(&view->retention_notes, key);
    return note ? note->key : NULL;
}

const char **retention_unsaved_keys(const struct view *view, struct arena *arena)
{
    const char **keys = arena_alloc(arena, (view->retention_notes.count + 1) * sizeof *keys),
               **end = keys;
    MAP_FOREACH (const struct retention_note, note, &view->retention_notes)
        *end++ = note->key;
    return keys;
}

bool retention_is_wanted(const struct view *view, const struct record *record)
{
    auto_free char *key = key_of(record->kind, record->id);
    const struct retention_note *note = map_get(&view->retention_notes, key);
    return record->retained || (note && note->retained);
}

struct step retention_next(const struct view *view, const struct reconcile_context *ctx)
{
    const struct retention_note *note = map_get(&view->retention_notes, ctx->key);
    const struct record *record = note ? volumes_find(view->volumes, note->kind, note->id) : NULL;
    if (!record || is_saved(note, record))
        return step_done();
    if (record->retained == note->retained)
        return step_release_volume(ctx, record->id);
    struct record wanted = *record;
    wanted.retained = note->retained;
    return step_amend(ctx, &wanted, AMEND_RETAINED);
}

void retention_find_unsaved(const struct view *view, const struct runner *runner,
                            struct arena *arena, struct findings *findings)
{
    MAP_FOREACH (const struct retention_note, note, &view->retention_notes) {
        const struct err *failure = runner_failure(runner, RETENTION, note->key);
        if (failure)
            findings_add(
                findings,
                arena_printf(
                    arena,
                    "the reclaim policy of %s is not on disk, so a recovery would not know it: %s",
                    note->key, failure->msg),
                "mend the disk, and it is written by itself");
    }
}

void retention_free(struct view *view)
{
    MAP_FOREACH (struct retention_note, note, &view->retention_notes)
        note_free(note);
    map_free(&view->retention_notes);
}
