// The parts of the VolumeSnapshot reconciler.
#pragma once

#include "controllers/view.h"

// For a snapshot of a claim that has no content yet.
struct step snapshot_make_content(const struct view *view, const struct reconcile_context *ctx,
                                  const struct snapshot *snapshot);
// For a terminating snapshot; `content` is the one of its name, if any.
struct step snapshot_finalize(const struct view *view, const struct reconcile_context *ctx,
                              const struct snapshot *snapshot, const struct content *content);

// A claim that waits to be restored from the snapshot, or NULL.
const struct claim *snapshot_claim_restoring(const struct view *view,
                                             const struct snapshot *snapshot);
// Copies the content's status.
struct step snapshot_report(const struct view *view, const struct reconcile_context *ctx,
                            const struct snapshot *snapshot, const struct content *content);
// Puts the error in the status, and in an event of this reason, unless it is there already.
struct step snapshot_fail(const struct view *view, const struct reconcile_context *ctx,
                          const struct snapshot *snapshot, const char *reason, const char *format,
                          ...) PRINTF(5, 6);
// Gives the snapshot the finalizers that suit the deletion policy and, unless that is NULL, the
// class. STEP_DONE if it has them.
struct step snapshot_protect(const struct view *view, const struct reconcile_context *ctx,
                             const struct snapshot *snapshot, const char *deletion_policy,
                             const char *class_name);
struct event *snapshot_event(const struct reconcile_context *ctx, const struct snapshot *snapshot,
                             enum event_type type, const char *reason, const char *message);

// The contents of snapshots and those of groups are held and released alike.
struct content_family {
    enum cache_id contents, snapshots;
    const char *finalizer;
    struct step (*mark_released)(const struct view *view, const struct reconcile_context *ctx,
                                 const struct content *content);
};

struct step content_next_of(const struct content_family *family, const struct view *view,
                            const struct reconcile_context *ctx);
