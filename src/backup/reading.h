// Reads the volumes of one claim, or of a group, as of one instant: from a copy where one fits, and
// else in place.
#pragma once

#include "backup/session.h"
#include "backup/volume_source.h"

struct member {
    const struct json *claim; // as in the daemon's plan
    struct volume_source source;
    struct digest tree;
};

// Sets each member's tree and survey. The blobs are stored, though not durably yet.
// *ret_consistency is one of those in catalog.h.
int members_read(struct session *session, struct member *members, size_t count,
                 const char **ret_consistency, struct err *err);
// Deletes the file stamps of earlier boots, and of volumes that the plan no longer has.
void members_drop_old_stamps(struct session *session);
