// Group snapshots: snapshots of several volumes that show one instant. The members are ordinary
// snapshots whose records name the group. These follow the rules of volume.h.
#pragma once

#include "volume/volume.h"

enum { MOST_GROUP_MEMBERS = 100 };

struct group_spec {
    const char *name;                // gives the group's id, as snapshot_id_for does
    const char *const *volume_ids;   // NULL-terminated
    const char *const *member_names; // the name of each one's VolumeSnapshot; may be NULL
    const struct json *parameters;
    struct record_owner owner; // the VolumeGroupSnapshot
    bool retained;
};

// Makes all the members or none. The waiter gets no record; volumes_cancel takes the group's id.
void group_create(struct volumes *volumes, const struct group_spec *spec,
                  struct volume_waiter waiter);

// Sorted by id and NULL-terminated; empty if there is no such group.
const struct record **group_members(const struct volumes *volumes, const char *group_id,
                                    struct arena *arena);
// -ENOENT, with the remedy, unless `members` are all that the group had.
int group_check_whole(const struct record *const *members, struct err *err);
