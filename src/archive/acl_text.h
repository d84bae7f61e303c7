// Converts POSIX ACLs between the kernel's xattr value and the text that tar programs store.
#pragma once

#include <sys/stat.h>

#include "base/buf.h"
#include "base/err.h"

// Followed by "access" or "default".
#define ACL_ATTRIBUTE "system.posix_acl_"
#define ACL_PAX_KEY "SCHILY.acl."

// Appends to `out`.
void acl_to_text(const char *value, size_t length, struct buf *out);
// Fills `out`, which is empty. A name that comes without its id is looked up on this node, as tar
// does. Sets the group bits of *mode to the ACL's mask, as the kernel expects; bsdtar stores the
// owning group's permissions there.
int acl_from_text(const char *text, struct buf *out, mode_t *mode, struct err *err);
