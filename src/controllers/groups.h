// The questions about group snapshots that several reconcilers ask of the view.
#pragma once

#include "controllers/view.h"

// Whether it was made for a group, which then makes its content too. The group may be gone.
bool snapshot_is_member(const struct view *view, const struct snapshot *snapshot);
// The same for a content.
bool content_is_member(const struct content *content);
// "snapshot-HASH", the name of the member that shows this volume.
const char *member_snapshot_name(struct arena *arena, const char *group_uid,
                                 const char *volume_handle);
// The name of the content that goes with a member of that name.
const char *member_content_name(struct arena *arena, const char *snapshot_name);

// The name of the content that is, or is to be, the group's.
const char *group_content_name(struct arena *arena, const struct snapshot *group);
// NULL unless it exists and is bound to the group.
const struct group_content *group_bound_content(const struct view *view,
                                                const struct snapshot *group);
// The id under which this store keeps, or is to keep, the content's group.
const char *hostpath_group_id(const struct view *view, struct arena *arena,
                              const struct content *group_content);
// A content that names the group of this snapshot, or NULL.
const struct group_content *group_content_of(const struct view *view,
                                             const struct record *snapshot);
// Whether the absence of a group or its content from the caches means anything.
bool groups_are_known(const struct view *view);
