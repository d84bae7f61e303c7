// Writes to an item's record what adoption must know once the PersistentVolume or content has gone:
// policy Retain, and a deliberate release. An object that is released and deleted in quick
// succession has gone before any reconciler runs. So each state that a cache sees leaves a note in
// memory, which stays until the RETENTION reconciler has written it.
#pragma once

#include "controllers/findings.h"
#include "controllers/view.h"
#include "kube/reconcile/runner.h"

// `pv` may be NULL.
void retention_note_pv(struct view *view, const struct pv *pv);
void retention_note_content(struct view *view, const struct content *content);
void retention_note_group(struct view *view, const struct content *group_content);
// After the item's record has changed or gone.
void retention_note_item(struct view *view, enum item_kind kind, const char *id);
// The item's key for the RETENTION reconciler, or NULL if it has no note. `id` may be NULL.
const char *retention_unsaved_key(const struct view *view, enum item_kind kind, const char *id);
// The record's `retained`, or what is yet to be written there.
bool retention_is_wanted(const struct view *view, const struct record *record);
// Adds the notes whose writes keep failing.
void retention_find_unsaved(const struct view *view, const struct runner *runner,
                            struct arena *arena, struct findings *findings);
void retention_free(struct view *view);
// The keys of all the notes, NULL-terminated.
const char **retention_unsaved_keys(const struct view *view, struct arena *arena);
