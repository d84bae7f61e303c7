// What the files of volume/ share about kept items: their catalog (kept.c), their measuring
// (kept_measure.c), and the keeper, which erases them (keeper.c). On the loop.
#pragma once

#include "volume/kept.h"

struct kept_measurement;

struct keeper {
    struct list items; // of struct kept_item
    size_t count;
    // The running time counts while any Orlop that knows of it runs, and never goes back.
    int64_t running_offset_ms; // from clock_steady_ms
    int64_t last_stamp_ms, saved_ms;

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
    struct arena arena; // of those
    int64_t given_up;
};

// kept.c

// Blocks. Appends a line to `damaged`, a vector of strings, for each item that cannot be read.
int kept_load(struct volumes *volumes, struct buf *damaged, struct err *err);
// Blocks, once the loop has run dry.
void kept_close(struct volumes *volumes);
int64_t kept_running_ms(const struct volumes *volumes);
struct deletion_stamp kept_new_stamp(struct volumes *volumes, size_t item_count);
void kept_add(struct volumes *volumes, const char *path, const struct record *record);
void kept_forget(struct volumes *volumes, struct kept_item *kept);
struct kept_item *kept_find(const struct volumes *volumes, const char *path);
// The same, but NULL with -ENOENT or -EBUSY unless the caller may restore or erase it.
struct kept_item *kept_require(const struct volumes *volumes, const char *path, struct err *err);
void kept_set_held_bytes(struct volumes *volumes, struct kept_item *kept, int64_t bytes);

// kept_measure.c

// The item has come or gone, so the kept items that may share data with it are measured again.
void kept_note_relative(struct volumes *volumes, const struct record *record);
// Starts to measure those that need it.
void kept_measure(struct volumes *volumes);
// Whether some have never been measured, so that more may be available than it seems.
bool kept_are_unmeasured(const struct volumes *volumes);
// Only while that is so. `done` runs once they have been, and never inside this call.
void kept_await_measuring(struct volumes *volumes, void (*done)(void *context), void *context);
// volumes_measure_kept, where blocks are shared and the last measuring is long enough ago.
void kept_measure_if_rested(struct volumes *volumes);

// keeper.c

void keeper_start(struct volumes *volumes, uv_loop_t *loop);
void keeper_stop(struct volumes *volumes);
// Has the keeper look at the kept items soon.
void keeper_wake(struct volumes *volumes);
// Whether kept items lie in space that is reserved or owed, as far as is known.
bool keeper_must_make_room(const struct volumes *volumes);
// `done` runs once they no longer do, or nothing more can be freed; never inside this call.
void keeper_make_room(struct volumes *volumes, void (*done)(void *context), void *context);
