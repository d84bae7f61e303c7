// A claim's schedule, and the VolumeSnapshots that it has made. They are its only memory.
#pragma once

#include "controllers/view.h"
#include "model/timetable.h"

struct series_member {
    const struct snapshot *snapshot;
    const struct record *record; // NULL for another driver's
    int64_t sequence;            // the store's, or that of the snapshot before it
    int64_t number;              // in its name
};

struct series {
    const struct view *view;
    const struct reconcile_context *ctx;
    const struct claim *claim;
    const struct pv *pv;
    const char *store; // NULL for another driver's claim
    int64_t now_ns;
    struct timetable timetable; // its interval is 0 if the claim has no schedule that can run here
    const char *warning;        // about its annotations, or NULL

    // Those that are being deleted count only for the next two.
    int64_t last_number;
    bool is_pruning;
    struct series_member *ready; // oldest first, and without those that are damaged
    size_t ready_count;
    const struct snapshot *newest;
    const struct snapshot *superseded; // was never taken, and is not the newest
    const struct snapshot
        *oldest_unready; // was taken, is not ready, and is older than all that are
};

// `claim` may be NULL. Fails for an annotation with a bad value.
int series_read(const struct view *view, const struct reconcile_context *ctx,
                const struct claim *claim, struct series *ret, struct err *err);
// The content of a member that is ready; NULL if the cache lacks it.
const struct content *series_content(const struct series *series, const struct snapshot *member);
// Why the claim lacks the snapshot that it should have by now, or NULL.
const char *series_why_overdue(const struct series *series);
struct event *series_warning(const struct series *series, const char *reason, const char *message);
struct step series_prune(const struct series *series, const struct snapshot *member);
// Whether a restore point may go now. If not, *ret checks the data that would stay, or is STEP_DONE
// while the volume is damaged, since its new snapshots would then push out the good ones.
bool series_may_prune(const struct series *series, struct step *ret);
// The next step towards room for the claim's own sake; STEP_DONE if nothing is to be pruned.
struct step series_make_room(const struct series *series);
