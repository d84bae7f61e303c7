// The backups in a repository. A backup is what restic calls a snapshot: one claim at one time.
#pragma once

#include "restic/repository.h"

#define CONSISTENCY_SNAPSHOT "snapshot"
#define CONSISTENCY_QUIET "in-place"
#define CONSISTENCY_NONE "best-effort"

struct backup {
    struct digest id, tree;
    int64_t time_ns;
    const char *store; // its store's id, or if another program made it, that one's host name
    const char *path;  // the first of its paths
    int64_t used_bytes, inodes;

    // Only Orlop's backups have these.
    const char *claim; // "NAMESPACE/NAME"
    const char *volume, *node, *consistency;
    int64_t sequence; // puts a store's backups in order; the members of a group share one
    int64_t members;
    int64_t gone_ns; // if set, this repeats an earlier backup, to say that its claim has gone

    bool lacks_members; // some of its group's backups are missing
    bool is_forgotten;  // set by whoever decides that; see maintenance.h
};

// Zeroed, it is empty.
struct catalog {
    struct arena arena;
    struct buf items;   // of struct backup, by store, and newest first
    struct buf damaged; // the struct digest of each snapshot file that cannot be read
};

// NOLINTBEGIN(bugprone-macro-parentheses)
#define CATALOG_FOREACH(each, catalog)                                                             \
    for (struct backup *each = (struct backup *)buf_text(&(catalog)->items);                       \
         (const char *)each < buf_text(&(catalog)->items) + (catalog)->items.length; each++)
// NOLINTEND(bugprone-macro-parentheses)

// Replaces what the catalog held.
int catalog_read(struct catalog *catalog, struct repository *repository, struct err *err);
// Writes a snapshot file for one of Orlop's backups, and sets its id. It then is in the catalog, so
// pointers to the others are no longer valid.
int catalog_add(struct catalog *catalog, struct repository *repository, struct backup *backup,
                struct err *err);
void catalog_free(struct catalog *catalog);
// What --json prints of one.
struct json *backup_describe(struct arena *arena, const struct backup *backup);
// Whether the text is at least the first eight digits of the id.
bool backup_id_matches(const struct digest *id, const char *text);
