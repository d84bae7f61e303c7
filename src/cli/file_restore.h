// Restoring a backup, or one path of it, as plain files. It needs neither a daemon nor a cluster.
#pragma once

#include "backup/session.h"

// Makes it inside `directory`, which is made for root alone if it is missing, and replaces nothing.
// `path` may be NULL. *ret_path is what was made, and lives in the session's arena.
int file_restore(struct session *session, const struct backup *backup, const char *path,
                 const char *directory, const char **ret_path, struct err *err);
