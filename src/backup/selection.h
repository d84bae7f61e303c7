// Which backups a restore means. Pure.
#pragma once

#include "backup/catalog.h"

struct backup_query {
    const char *from; // a store's id, its node's name, or another program's host name; may be NULL
    const char *id;   // one backup; may be NULL
    int64_t at_ns;    // the newest that is no later than this; INT64_MAX for the newest
    int64_t now_ns;
    const char *own_store;     // may be NULL
    const char *const *claims; // NULL-terminated
    const char *namespace;     // with neither this nor `claims`, all claims
};

struct chosen_backup {
    const struct backup *backup;
    const char *claim; // that it is restored as; NULL for another program's, if none was named
    bool has_gone;     // it was deleted on its node, and nobody has asked for it by name
    const struct backup *passed_over; // a newer one whose group is incomplete, or NULL
};

// Whether `from` names the backup's store.
bool backup_is_from(const struct backup *backup, const char *from);
// Appends struct chosen_backup. A backup whose group is incomplete is chosen only if the claim has
// no other. -ENOTUNIQ, with the list, if several stores could be meant.
int backups_select(const struct catalog *catalog, const struct backup_query *query, struct buf *out,
                   struct err *err);
