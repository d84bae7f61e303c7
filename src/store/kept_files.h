// The store's directory of kept items: deleted volumes and snapshots, and the data that a rollback
// has replaced. An item's name there says all about its deletion, so one rename deletes it.
#pragma once

#include "store/store.h"

#define KEPT_DIRECTORY "deleted"

enum kept_kind { KEPT_VOLUME = ITEM_VOLUME, KEPT_SNAPSHOT = ITEM_SNAPSHOT, KEPT_REPLACED_DATA };

struct deletion_stamp {
    // By the store's running time. It puts deletions in order, and the items of one share it.
    int64_t running_ms;
    int64_t wall_seconds; // only for people
    int64_t item_count;
};

// "deleted/RUNNING_WALL_COUNT_KIND_ID"
const char *kept_path(struct arena *arena, const struct deletion_stamp *stamp, enum kept_kind kind,
                      const char *id);
// The id within a name of that directory, or NULL if it is no kept item's.
const char *kept_name_parse(const char *name, struct deletion_stamp *ret_stamp,
                            enum kept_kind *ret_kind);

// The rest block.

// The directory is made only when it is first needed.
int kept_directory_make(const struct store *store, struct err *err);
// The record of the item at `path`. Its `kind` and `id` are left to the caller.
int kept_read(const struct store *store, const char *path, struct arena *arena, struct record *ret,
              struct err *err);
int kept_update(const struct store *store, const char *path, const struct record *record,
                struct err *err);
// Returns a descriptor.
int kept_open_data(const struct store *store, const char *path, int access, struct err *err);

// The running time as last saved, or 0.
int64_t running_time_read(const struct store *store);
// A failure only makes kept items stay longer after the next start.
void running_time_save(const struct store *store, int64_t running_ms);
