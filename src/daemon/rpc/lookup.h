// Finding the volume or snapshot that a person names. On the loop; needs no API server.
#pragma once

#include "daemon/rpc/admin.h"

// `text` is an id, or "namespace/name" of a claim or VolumeSnapshot. Where several items have
// served that name, orphans give way. The record is borrowed as from volumes_find. NULL with
// -ENOENT, with -EINVAL if the name is ambiguous, or with -EOPNOTSUPP if the daemon has no store.
const struct record *admin_lookup(const struct admin *admin, enum item_kind kind, const char *text,
                                  struct err *err);
// Whether an absent pool has a volume for the claim that this one was last used by.
bool admin_has_absent_namesake(const struct admin *admin, const struct record *volume);
