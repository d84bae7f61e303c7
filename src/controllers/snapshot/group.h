// The parts of the VolumeGroupSnapshot reconciler. Each returns STEP_DONE when it has nothing left
// to do.
#pragma once

#include "controllers/groups.h"

// One call of the reconciler.
struct group_run {
    const struct view *view;
    const struct reconcile_context *ctx;
    const struct snapshot *group;
    const char *selector;                // JSON
    const struct group_content *content; // the one of its name, if any
};

// For a group with a selector that has no content yet.
struct step group_make_content(const struct group_run *run);
// The claims that the selector matches now, by name and NULL-terminated.
const struct claim **group_selected_claims(const struct group_run *run);
// A VolumeSnapshot that has the name of a member which is yet to be made, and is none; or NULL.
const struct snapshot *group_snapshot_in_the_way(const struct group_run *run);
// Gives each snapshot that the driver has reported a VolumeSnapshot and a content. None may be
// in the way.
struct step group_make_members(const struct group_run *run);
// Whether all of those are ready.
bool group_members_are_ready(const struct group_run *run);
// For a pre-provisioned group: makes it the owner of the VolumeSnapshots that the user has made.
struct step group_own_members(const struct group_run *run);
// For a terminating group.
struct step group_finalize(const struct group_run *run);

// Gives the group its finalizer and, unless that is NULL, the class.
struct step group_protect(const struct group_run *run, const char *class_name);
// Puts the error in the status, and in an event of this reason, unless it is there already.
struct step group_fail(const struct group_run *run, const char *reason, const char *format, ...)
    PRINTF(3, 4);
// The step, or the report of its failure if that is not in the group's status yet.
struct step group_step_or_failure(const struct group_run *run, const char *reason,
                                  struct step step);
struct event *group_event(const struct group_run *run, enum event_type type, const char *reason,
                          const char *message);
