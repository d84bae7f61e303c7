// Claims that come back after the cluster's database has lost their PersistentVolumes.
#pragma once

#include "controllers/view.h"

// A volume is lost if it served a claim that was never seen to let go of it, and neither the
// PersistentVolume that it was bound through nor any other bound one names it. False while the
// PersistentVolumes are not known.
bool volume_is_lost(const struct view *view, const struct record *volume);
// For a claim that has no volume. True if it must not be given a new one, because a lost volume
// bears its name; *ret then adopts that volume or says why the claim waits.
bool recovery_holds(const struct view *view, const struct turn *turn, const struct claim *claim,
                    const struct storage_class *class, struct step *ret);
// Keeps the volume among the doubtful ones unless the PersistentVolume of its name accounts for it.
// Only those can be lost, so a new claim need not look at all volumes. To be called when either
// changes, and for every volume once the PersistentVolumes are known.
void recovery_note_volume(struct view *view, const char *id);
// Keep in the record what must outlive the object: its policy, and a deliberate release. For every
// state that the cache sees, since an object that is released and deleted in quick succession has
// gone before any reconciler looks. `pv` may be NULL.
void recovery_note_pv(const struct view *view, const struct pv *pv);
void recovery_note_content(const struct view *view, const struct content *content);
