// POSIX ACLs between the kernel's attribute value and the text that tar programs store. Pure.
#pragma once

#include <stdbool.h>

#include "base/buf.h"

// Followed by "access" or "default".
#define ACL_ATTRIBUTE "system.posix_acl_"
#define ACL_PAX_KEY "SCHILY.acl."

// Both append to `out`.
void acl_to_text(const char *value, size_t length, struct buf *out);
// False if the text is malformed, or has a name in place of a number.
bool acl_from_text(const char *text, struct buf *out);
