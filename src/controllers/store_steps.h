// Volume operations as reconcilers' steps.
#pragma once

#include "controllers/view.h"
#include "volume/audit.h"

struct step step_create_volume(const struct view *view, const struct reconcile_context *ctx,
                               const struct volume_spec *spec);
struct step step_bind_volume(const struct view *view, const struct reconcile_context *ctx,
                             const char *id, const struct record_owner *owner, const char *pv_uid);
struct step step_release_volume(const struct view *view, const struct reconcile_context *ctx,
                                const char *id);
struct step step_amend(const struct view *view, const struct reconcile_context *ctx,
                       const struct record *wanted, enum amendment what);
struct step step_expand_volume(const struct view *view, const struct reconcile_context *ctx,
                               const char *id, int64_t bytes);
struct step step_erase_volume(const struct view *view, const struct reconcile_context *ctx,
                              const char *id);
struct step step_erase_provisional(const struct view *view, const struct reconcile_context *ctx,
                                   const char *id);
struct step step_take_snapshot(const struct view *view, const struct reconcile_context *ctx,
                               const struct snapshot_spec *spec);
struct step step_check_volume(const struct view *view, const struct reconcile_context *ctx,
                              const char *id);
struct step step_audit(const struct view *view, const struct reconcile_context *ctx,
                       const struct pruning_question *question);
struct step step_erase_snapshot(const struct view *view, const struct reconcile_context *ctx,
                                const char *id);
