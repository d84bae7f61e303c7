// Claims that come back after the cluster's database has lost their PersistentVolumes.
#pragma once

#include "controllers/view.h"

// A volume is lost if it served a claim, was never seen to be released, and is named neither by the
// PersistentVolume in its record nor by another that a claim uses. False while the claims and
// PersistentVolumes are not known.
bool volume_is_lost(const struct view *view, const struct record *volume);
// For a claim that has no volume. True if it must not be given a new one, because a lost volume
// bears its name; *ret then adopts that volume or says why the claim waits.
bool recovery_holds(const struct view *view, const struct reconcile_context *ctx,
                    const struct claim *claim, const struct storage_class *class, struct step *ret);
// Keeps the volume in `maybe_lost_volumes` unless the PersistentVolume of its name is the one in
// its record. Only those can be lost, so a new claim need not scan all volumes. Call this when
// either changes, and for every volume once the PersistentVolumes are known.
void recovery_note_volume(struct view *view, const char *id);
