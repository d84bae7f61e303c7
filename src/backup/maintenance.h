// Forgetting, pruning and checking. Each notes its outcome in the session's state, and adds what
// --json prints to `result`.
#pragma once

#include "backup/session.h"

// After backup_run: forgets what the retention no longer keeps. An append-only target, or another
// program's lock, is no failure.
int maintenance_forget(struct session *session, struct json *result, struct err *err);
// Applies the retention, forgets the backups that `names` select, and deletes the data that no
// backup needs. `names` is NULL-terminated, and may be NULL. It deletes no data if any backup
// cannot be read.
int maintenance_prune(struct session *session, const char *const *names, struct json *result,
                      struct err *err);
// Checks that every backup has all its blobs, and reads this share of the packs: at least a few
// dozen MiB, and each time those after the last. -EBADMSG if anything is damaged.
int maintenance_check(struct session *session, int64_t percent, struct json *result,
                      struct err *err);

// Whether a name of `prune --forget` selects the backup: its id, its store, or its claim if it is
// of `own_store`.
bool maintenance_selects(const struct backup *backup, const char *name, const char *own_store);
