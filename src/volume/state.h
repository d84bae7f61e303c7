// What the files of volume/ share. Workers may use the members marked constant; the rest belongs to
// the loop thread.
#pragma once

#include "base/map.h"
#include "volume/freed_devices.h"
#include "volume/item_index.h"
#include "volume/keeper.h"
#include "volume/links.h"
#include "volume/loading.h"
#include "volume/lock.h"
#include "volume/pool.h"
#include "volume/survey.h"
#include "volume/volume.h"

struct item {
    struct record *record; // replaced whenever it changes
    struct pool *pool;
    int64_t used_bytes, used_inodes; // as last measured; 0 before that
    int64_t usable_bytes;            // likewise
    int64_t usage_expires_ms;        // by clock_steady_ms; from then on, measure anew
    int64_t data_checked_ms;         // by clock_steady_ms: when health.c last looked at its data
    int64_t pruned_ms;        // by clock_steady_ms: when a schedule last asked to delete it; else 0
    bool record_is_inherited; // from an earlier run, which may have died before it flushed it
    bool is_abandoned;        // an inline volume, as inline_volumes_check last found it
    bool wants_survey;        // to be measured although nobody asks
    struct list_link link;    // in the survey's queue, while it wants that
    struct index_entry index_entries[ITEM_INDEXES];
    // Each is one allocation or NULL, and is freed with the item.
    struct volume_health *health;
    struct snapshot_holdings *holdings;
};

struct volumes {
    // Constant.
    struct volumes_options options;
    struct pool *pools; // the first is the pool default, whose store's id is the node's identity
    struct disk *disks; // as many; the first is that pool's
    size_t pool_count;
    struct arena arena; // holds their strings

    // For any thread.
    atomic_bool stopping;
    _Atomic int64_t last_sequence; // of any item
    char *unsaved_order;           // sequence.c guards it

    struct jobs *jobs; // those of the first disk
    struct loading loading;
    struct pool_watchers watchers;
    struct list arrivals; // see ops/arrivals.h
    bool is_settling_arrivals;
    struct map items[ITEM_KINDS];
    struct index indexes[ITEM_INDEXES];
    struct list operations; // running and waiting, oldest first
    struct lock_table locks;
    struct volumes_observer observer;
    struct survey survey;
    struct kept_catalog kept;
    struct list operation_stats; // of struct operation_stats
    struct links links;
    struct freed_devices freed_devices;
    struct inline_check *inline_check; // the one that is running, or NULL
    const char *pods_dir;              // the kubelet's; NULL until inline_volumes_set_kubelet_dir
};

struct item *item_find(const struct volumes *volumes, enum item_kind kind, const char *id);
// The item, or NULL with -ENOENT or with the error of volumes_refuse_unreadable.
struct item *item_require(const struct volumes *volumes, enum item_kind kind, const char *id,
                          struct err *err);
// -EUCLEAN if an item of that id was set aside as damaged, in any pool.
int item_refuse_damaged(const struct volumes *volumes, enum item_kind kind, const char *id,
                        struct err *err);
bool item_is_damaged(const struct volumes *volumes, enum item_kind kind, const char *id);
// A pool that is not present and whose roster has the id, even if the catalog has it too; or NULL.
const struct pool *item_in_roster(const struct volumes *volumes, enum item_kind kind,
                                  const char *id);
// Adds the item or replaces its record. Takes `record`, from record_duplicate.
struct item *item_take(struct volumes *volumes, struct pool *pool, struct record *record);
void item_forget(struct volumes *volumes, enum item_kind kind, const char *id);
