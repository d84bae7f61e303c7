// Deletes a VolumeGroupSnapshot's members, then its content, and then lets the group go. The
// members' contents erase nothing: the driver erases the whole group with the group's content.
#include "controllers/reconcilers.h"
#include "controllers/snapshot/group.h"
#include "controllers/snapshot/snapshot.h"

// Tells the driver that no group needs the content any more.
static struct step mark_released(const struct view *view, const struct reconcile_context *ctx,
                                 const struct content *group_content)
{
    const struct kube_object *content = &group_content->meta;
    struct json *finalizers =
        content->terminating
            ? NULL
            : finalizers_changed(ctx->arena, content, NAMES(GROUP_CONTENT_FINALIZER), NULL);
    return step_patch(ctx, &view->caches[GROUP_CONTENTS], content,
                      json_build(ctx->arena, "{metadata: {annotations: {%s: yes}, finalizers: %p}}",
                                 GROUP_BEING_DELETED_ANNOTATION, finalizers));
}

// NULL for a snapshot that names the group from another namespace, which no owner reference
// reaches.
static const struct snapshot *member_at(const struct group_run *run, const char *key)
{
    const struct snapshot *member = view_get(run->view, SNAPSHOTS, key);
    return str_eq(member->meta.namespace, run->group->meta.namespace) ? member : NULL;
}

static struct step release_content(const struct group_run *run, const struct content *content)
{
    KEY_INDEX_FOREACH (key, &run->view->snapshots_by_group, run->group->meta.uid) {
        const struct snapshot *member = member_at(run, key);
        const struct claim *restore = member ? snapshot_claim_restoring(run->view, member) : NULL;
        if (restore)
            return step_with_event(
                step_done(),
                group_event(run, EVENT_WARNING, "SnapshotDeletePending",
                            arena_printf(run->ctx->arena,
                                         "claim %s is to be restored from a member of this group, "
                                         "which goes once that claim is bound or deleted",
                                         restore->meta.name)));
    }
    return mark_released(run->view, run->ctx, content);
}

// Whether no VolumeSnapshot would delete this content of a member. The member was only half made,
// or was removed by force. In the second case the content stays if the group's data does.
static bool is_left_over(const struct group_run *run, const struct content *content)
{
    if (!content || content->meta.terminating || !str_eq(content->deletion_policy, "Delete"))
        return false;
    const struct snapshot *member =
        view_find(run->view, SNAPSHOTS, content->snapshot_namespace, content->snapshot_name);
    return str_empty(content->snapshot_uid) ||
           (!content_is_bound_to(content, member) &&
            str_eq(run->content->content.deletion_policy, "Delete"));
}

static struct step delete_leftover_contents(const struct group_run *run)
{
    struct arena *arena = run->ctx->arena;
    JSON_FOREACH (info, json_parse_or_null(arena, run->content->members)) {
        const char *name = member_snapshot_name(arena, run->group->meta.uid,
                                                json_get_string(info, "volumeHandle"));
        const struct content *content =
            view_get(run->view, CONTENTS, member_content_name(arena, name));
        if (is_left_over(run, content))
            return step_delete(run->ctx, &run->view->caches[CONTENTS], &content->meta);
    }
    return step_done();
}

// *ret_waits tells whether a member has yet to let go of its content.
static struct step delete_members(const struct group_run *run, bool *ret_waits)
{
    *ret_waits = false;
    KEY_INDEX_FOREACH (key, &run->view->snapshots_by_group, run->group->meta.uid) {
        const struct snapshot *member = member_at(run, key);
        if (!member)
            continue;
        if (!member->meta.terminating)
            return step_delete(run->ctx, &run->view->caches[SNAPSHOTS], &member->meta);
        *ret_waits |= has_finalizer(&member->meta, SNAPSHOT_BOUND_FINALIZER);
    }
    return step_done();
}

struct step group_finalize(const struct group_run *run)
{
    const struct kube_object *group = &run->group->meta;
    const struct cached_objects *contents = &run->view->caches[GROUP_CONTENTS];
    if (!has_finalizer(group, GROUP_FINALIZER))
        return step_done();
    bool is_bound = group_bound_content(run->view, run->group) != NULL, waits;
    const struct content *content = is_bound ? &run->content->content : NULL;
    if (content && !content->being_deleted)
        return release_content(run, content);
    const char *name = group_content_name(run->ctx->arena, run->group);
    if (!content && kube_is_name(name) && !reconcile_has_refreshed(run->ctx, contents, NULL, name))
        return step_refresh(run->ctx, contents, NULL, name);

    struct step step = content ? delete_leftover_contents(run) : step_done();
    if (step.kind != STEP_DONE)
        return step;
    step = delete_members(run, &waits);
    if (step.kind != STEP_DONE || waits)
        return step;
    if (!content || !str_eq(content->deletion_policy, "Delete"))
        return step_change_finalizers(run->ctx, &run->view->caches[GROUPS], group, NULL,
                                      NAMES(GROUP_FINALIZER));
    if (content->meta.terminating)
        return step_done();
    step = step_delete(run->ctx, contents, &content->meta);
    step.failure_event =
        group_event(run, EVENT_WARNING, "GroupSnapshotContentObjectDeleteError", NULL);
    return step;
}

struct step group_content_next(const struct view *view, const struct reconcile_context *ctx)
{
    static const struct content_family groups = {GROUP_CONTENTS, GROUPS, GROUP_CONTENT_FINALIZER,
                                                 mark_released};
    return content_next_of(&groups, view, ctx);
}
