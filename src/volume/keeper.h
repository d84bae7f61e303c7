// What the files of volume/ share about kept items: their catalog (kept.c), their measuring
// (kept_measure.c), and the keeper, which erases them (keeper.c). On the loop.
#pragma once

#include "volume/kept.h"

struct kept_measurement;

struct disk;

// The kept items of all pools.
struct kept_catalog {
    struct list items; // of struct kept_item
    size_t count;
    // The running time counts while any Orlop that knows of it runs, and never goes back.
    int64_t running_offset_ms; // from clock_steady_ms
    int64_t last_stamp_ms, saved_ms;
    int64_t given_up;
};

// NOLINTBEGIN(bugprone-macro-parentheses)
#define KEPT_FOREACH(member, on_disk)                                                              \
    LIST_FOREACH (struct kept_item, member, &(on_disk)->volumes->kept.items)                       \
        if (kept_is_on(member, on_disk))
// NOLINTEND(bugprone-macro-parentheses)

// Each disk has one, for the kept items of its pools.
struct keeper {
    size_t count;
    struct kept_measurement *measurement; // the one that is running, or NULL
    struct list measurement_waiters;      // for the one after it
    int64_t rested_ms;                    // by clock_steady_ms

    // A round of checks.
    uv_timer_t timer;
    struct job job;
    bool is_running, has_read_space, has_measured_volumes, has_failed;
    int64_t measured_kept_ms;   // when this round had the kept items measured, or 0
    int64_t earlier_free_bytes; // before the volumes were measured
    struct list waiters;
    struct move *erasing;
    size_t erasing_count;
    struct pool *erasing_in;
    struct arena arena; // of those
};

// kept.c

// Once the items of the pool default have entered.
void kept_resume_clock(struct volumes *volumes, int64_t saved_ms);
// Blocks, once the loop has run dry.
void kept_close(struct volumes *volumes);
int64_t kept_running_ms(const struct volumes *volumes);
struct deletion_stamp kept_new_stamp(struct volumes *volumes, size_t item_count);
// One that was found in the store.
struct kept_item *kept_enter(struct pool *pool, const char *path, const struct record *record);
// One that has just been deleted.
void kept_add(struct pool *pool, const char *path, const struct record *record);
void kept_forget(struct kept_item *kept);
// Not while its pool is leaving.
bool kept_is_on(const struct kept_item *kept, const struct disk *disk);
struct kept_item *kept_find(const struct volumes *volumes, const char *path);
// The same, but NULL with -ENOENT or -EBUSY unless the caller may restore or erase it.
struct kept_item *kept_require(const struct volumes *volumes, const char *path, struct err *err);
void kept_set_held_bytes(struct kept_item *kept, int64_t bytes);

// kept_measure.c

// The item has come or gone, so the kept items that may share data with it are measured again.
void kept_note_relative(struct disk *disk, const struct record *record);
// Starts to measure those that need it.
void kept_measure(struct disk *disk);
// Whether some have never been measured, so that more may be available than it seems.
bool kept_are_unmeasured(const struct disk *disk);
// Only while that is so. `done` runs once they have been, and never inside this call.
void kept_await_measuring(struct disk *disk, void (*done)(void *context), void *context);
bool kept_are_being_measured(const struct disk *disk);
// Measures them all again, since what they share with other items changes.
void kept_measure_again(struct disk *disk);
// The same, where blocks are shared and the last measuring is long enough ago.
void kept_measure_if_rested(struct disk *disk);

// keeper.c

void keeper_start(struct disk *disk, uv_loop_t *loop);
void keeper_stop(struct disk *disk);
// Has the keeper look at the kept items soon.
void keeper_wake(struct disk *disk);
// Whether kept items lie in space that is reserved or owed, as far as is known.
bool keeper_must_make_room(const struct disk *disk);
// `done` runs once they no longer do, or nothing more can be freed; never inside this call.
void keeper_make_room(struct disk *disk, void (*done)(void *context), void *context);
