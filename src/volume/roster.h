// A roster is what the default store remembers of another pool: its id, its place, and the ids and
// claims of its items. By the id an unmounted disk is told from a new pool. By the rest the items
// of an absent pool count as unknown, while those of the other pools do not. It is written a moment
// after each change, and before a change across pools. On the loop.
#pragma once

#include "base/jobs.h"
#include "base/map.h"
#include "codec/json.h"
#include "store/store.h"

struct pool;

struct roster {
    bool is_known;                // the pool has been present, in this run or an earlier one
    char id[STORE_ID_DIGITS + 1]; // empty if it is not known, or the roster is damaged
    // The running time at which it was last back from an absence, or -1 while it is absent.
    int64_t returned_ms;
    const char *mount_point; // of the filesystem that it was last found on, or NULL

    // Only while the pool is not present.
    struct json *document;
    struct map ids[ITEM_KINDS]; // those of groups count as snapshots'
    struct map claims;          // from NAMESPACE/NAME to the volume's id
    struct arena arena;

    uint64_t saved_hash; // of the text on disk; 0 if there is none
    bool is_outdated, is_saving;
    struct err failure; // of the last attempt to save it
    struct list waiters, next_waiters;
    struct job job;
    char *job_text;
    struct err job_failure;
};

// Blocks. Reads the pool's roster, which exists.
void roster_load(struct pool *pool);
// The pool's records have entered the catalog.
void roster_note_arrival(struct pool *pool, const char *mount_point);
// It was looked for, and is not there.
void roster_note_absence(struct pool *pool);
// They are about to leave it.
void roster_note_departure(struct pool *pool);
// The pool is no longer known. roster_save removes the file.
void roster_forget(struct pool *pool);
// Saves it, unless it is saved. `done` may be NULL, and may run inside this call; `failure` then
// has the outcome.
void roster_save(struct pool *pool, void (*done)(void *context), void *context);
void roster_free(struct roster *roster);

// Of a pool that is not present.
size_t roster_count(const struct roster *roster, enum item_kind kind);
// False if it is damaged.
bool roster_is_empty(const struct roster *roster);
// Its claims as NAMESPACE/NAME, NULL-terminated.
const char **roster_claims(const struct roster *roster, struct arena *arena);
// How many of its volumes belong to the group NAMESPACE/NAME.
size_t roster_count_in_group(const struct roster *roster, const char *group_key);
