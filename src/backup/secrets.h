// The files with a repository's password and a target's credentials. A name without a slash is one
// of the systemd credentials of orlop.service. No error quotes what a file holds.
#pragma once

#include "codec/json.h"

// The path of such a file. NULL gives NULL.
const char *secret_path(struct arena *arena, const char *name);
// As restic does, it drops a byte order mark and the white space around the password.
int secret_read_password(struct arena *arena, const char *name, const char **ret, struct err *err);
// Lines of KEY=VALUE, as an object. `name` may be NULL.
int secret_read_credentials(struct arena *arena, const char *name, struct json **ret,
                            struct err *err);
