// The schedule of a claim or of a group of claims, and the VolumeSnapshots or VolumeGroupSnapshots
// that it has made. A schedule has no other state.
#pragma once

#include "controllers/view.h"
#include "model/timetable.h"

struct series_member {
    const struct snapshot *snapshot;
    // NULL-terminated. NULL for another driver's, and unless the store has them all.
    const struct record **records;
    int64_t sequence;  // the store's, or that of the snapshot before it
    int64_t number;    // in its name
    bool is_long_term; // keep-daily, keep-weekly or keep-monthly keeps it
};

struct series {
    const struct view *view;
    const struct reconcile_context *ctx;
    const struct claim *claim;
    const struct pv *pv;
    const char *group;       // NULL for a claim that is taken alone
    const char **volume_ids; // NULL-terminated: the claim's, or those of all its group
    const char *store;       // NULL for another driver's claim
    int64_t now_ns;
    struct timetable timetable; // its interval is 0 if the claim has no schedule that can run here
    const char *warning;        // about its annotations, or NULL
    bool lacks_class; // the claim's StorageClass does not exist, so its counts are not known

    // Those that are being deleted count only for the next two.
    int64_t last_number;
    bool is_pruning;
    struct series_member *ready; // oldest first, and without those that are damaged
    size_t ready_count;
    const struct snapshot *newest;
    const struct snapshot *superseded;       // was never taken, and is not the newest
    const struct snapshot *outdated_unready; // is not ready, and `keep` newer ones are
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
// Whether a restore point may be deleted now. If not, *ret is the step that checks the data which
// would stay. It is STEP_DONE while the volume is damaged, since snapshots of the damage would
// otherwise replace the good ones.
bool series_may_prune(const struct series *series, struct step *ret);
// What the claim's class says about schedules; NULL if it has none.
const struct schedule_annotations *schedule_of_class(const struct view *view,
                                                     const struct claim *claim);
bool schedule_lacks_class(const struct view *view, const struct claim *claim);
// The cache of its snapshots.
const struct cached_objects *series_cache(const struct series *series);

// The next step in giving the claim, which may be NULL, the label of its group, or taking it away.
struct step series_label_member(const struct view *view, const struct reconcile_context *ctx,
                                const struct claim *claim);
// Whether a claim has joined the group since this one of the series' snapshots.
bool series_has_joined_since(const struct series *series, const struct snapshot *member);
// How many other ready ones, from `first` on, show every claim that the one at `index` does. Group
// snapshots from while a claim was away do not replace those that have it. Stops at `enough`.
size_t series_count_stand_ins(const struct series *series, size_t index, size_t first,
                              size_t enough);

// These three are for series_read.
// Sets `group`. If the claim is the one that runs that group's schedule, also sets the volumes and
// the timetable.
int series_read_group(struct series *series, struct err *err);
// Whether this group snapshot holds no data of a claim outside the group.
bool series_covers(const struct series *series, const struct snapshot *group);
void series_mark_long_term(struct series *series);
// The next snapshot that no count keeps, or NULL.
const struct snapshot *series_surplus(const struct series *series);
// The next step in giving SCHEDULE_LONG_TERM_LABEL to those that end a period; STEP_DONE if there
// is none.
struct step series_relabel_long_term(const struct series *series);
// The next step in pruning for space, by the rules in series_room.c; STEP_DONE if there is none.
struct step series_make_room(const struct series *series);
