// A snapshot schedule as its annotations state it, and the arithmetic of its times. Pure.
#pragma once

#include "model/kinds.h"

enum { TIMETABLE_MOST_KEEP = 1000 };

struct timetable {
    int64_t interval_ns; // 0 if there is no schedule
    int64_t offset_ns;   // of the slots, from midnight UTC on 1970-01-01
    unsigned keep;
    unsigned keep_periods[PERIODS]; // of each, the last snapshot stays too
    unsigned keep_min;              // lack of space never prunes below this
    const char *snapshot_class;     // NULL for the default one
};

// Each of the claim's annotations overrides the class's. `of_class` may be NULL. A group's member
// may state counts and leave the times to another.
int timetable_read(const struct schedule_annotations *of_claim,
                   const struct schedule_annotations *of_class, struct timetable *ret,
                   struct err *err);
// For the field table: the first key that has the schedules' prefix and means nothing, or NULL.
const struct json *timetable_unknown_key(struct arena *arena, const struct json *annotations);
// What to tell of such a key on the claim or its class; NULL if there is none.
const char *timetable_warning(struct arena *arena, const struct schedule_annotations *of_claim,
                              const struct schedule_annotations *of_class);
// What the object itself says: a name, "" for no group, or NULL for nothing.
const char *timetable_stated_group(const struct schedule_annotations *annotations);
// The group that the claim is taken with, which may be no valid name; or NULL.
const char *timetable_group(const struct schedule_annotations *of_claim,
                            const struct schedule_annotations *of_class);
// For a group: takes the shorter interval and the larger counts, so that no claim gets less than
// it asks for. Either may be empty.
void timetable_merge(struct timetable *merged, const struct timetable *other);
// When the slot that holds this moment began.
int64_t timetable_slot(const struct timetable *timetable, int64_t now_ns);
// Whether a snapshot is due, given the slot of the last one. After the clock has stepped far back
// one is, since waiting for the lost time could take years; after a small step none is.
bool timetable_is_due(const struct timetable *timetable, int64_t last_slot_ns, int64_t now_ns);

// The same for two moments of one day, week or month, in UTC. A week starts on Monday.
int64_t period_number(enum period period, int64_t time_ns);

// "CLAIM-20260102-030405-7". The sequence, not the time, puts a claim's snapshots in order.
const char *scheduled_name(struct arena *arena, const char *claim_name, int64_t time_ns,
                           int64_t sequence);
// The sequence if this is such a name, else 0. With a NULL claim, that of any claim will do.
int64_t scheduled_sequence(struct arena *arena, const char *name, const char *claim_name);
