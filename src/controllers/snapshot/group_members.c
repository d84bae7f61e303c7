// The VolumeSnapshots and contents of a group's members. The reconciler of single snapshots keeps
// their status and finalizers.
//
// A content gets its handle before it gets its VolumeSnapshot's UID. Release 0.1.0 would take a new
// snapshot for a content that has a UID and no handle, and so put later data into the group.
#include "controllers/snapshot/group.h"

// One entry of the content's volumeSnapshotInfoList.
struct member {
    const struct json *info;
    const char *volume_handle, *name, *content_name;
    const struct snapshot *snapshot;
    const struct content *content;
};

static struct member member_of(const struct group_run *run, const struct json *info)
{
    struct arena *arena = run->ctx->arena;
    struct member member = {.info = info,
                            .volume_handle = str_or(json_get_string(info, "volumeHandle"), "")};
    member.name = member_snapshot_name(arena, run->group->meta.uid, member.volume_handle);
    member.content_name = member_content_name(arena, member.name);
    member.snapshot = view_find(run->view, SNAPSHOTS, run->group->meta.namespace, member.name);
    member.content = view_get(run->view, CONTENTS, member.content_name);
    return member;
}

// NULL if it has gone since.
static const struct pv *pv_of(const struct group_run *run, const struct member *member)
{
    VIEW_FOREACH (struct pv, pv, run->view, PVS)
        if (str_eq(pv->handle, member->volume_handle) &&
            str_eq(pv->driver, run->content->content.driver) &&
            str_eq(pv->claim_namespace, run->group->meta.namespace))
            return pv;
    return NULL;
}

static struct json *owner_reference(const struct group_run *run)
{
    return json_build(run->ctx->arena, "{apiVersion: %s, kind: %s, name: %s, uid: %s}",
                      group_snapshot_kind.api_version, group_snapshot_kind.kind,
                      run->group->meta.name, run->group->meta.uid);
}

static struct step create_content(const struct group_run *run, const struct member *member)
{
    struct arena *arena = run->ctx->arena;
    const struct content *group = &run->content->content;
    const struct pv *pv = pv_of(run, member);
    struct json *metadata = json_build(
        arena, "{name: %s, annotations: {%s: %s, %s: %s, %s: %s, %s: %s}}", member->content_name,
        GROUP_HANDLE_ANNOTATION, group->handle, SECRET_NAME_ANNOTATION, run->content->secret_name,
        SECRET_NAMESPACE_ANNOTATION, run->content->secret_namespace, STORE_ANNOTATION,
        content_store(run->view, group));
    struct json *spec = json_build(
        arena,
        "{volumeSnapshotRef: {kind: %s, namespace: %s, name: %s}, source: {volumeHandle: %s}, "
        "driver: %s, deletionPolicy: %s, sourceVolumeMode: %s}",
        snapshot_kind.kind, run->group->meta.namespace, member->name, member->volume_handle,
        group->driver, group->deletion_policy, pv ? pv->volume_mode : NULL);
    return step_create(run->ctx, &run->view->caches[CONTENTS],
                       json_build(arena, "{metadata: %p, spec: %p}", metadata, spec));
}

static struct step fill_content(const struct group_run *run, const struct member *member)
{
    const struct json *info = member->info;
    return step_patch_status(
        run->ctx, &run->view->caches[CONTENTS], &member->content->meta,
        json_build(run->ctx->arena,
                   "{status: {snapshotHandle: %p, volumeGroupSnapshotHandle: %s, creationTime: %p, "
                   "restoreSize: %p, readyToUse: %d, error: null}}",
                   json_member(info, "snapshotHandle"), run->content->content.handle,
                   json_member(info, "creationTime"), json_member(info, "restoreSize"),
                   json_get_bool(info, "readyToUse")));
}

static struct step create_snapshot(const struct group_run *run, const struct member *member)
{
    const struct pv *pv = pv_of(run, member);
    bool erases = str_eq(member->content->deletion_policy, "Delete");
    return step_create(
        run->ctx, &run->view->caches[SNAPSHOTS],
        json_build(run->ctx->arena,
                   "{metadata: {namespace: %s, name: %s, ownerReferences: [%p], finalizers: [%s, "
                   "%s, %s]}, spec: {source: {persistentVolumeClaimName: %s}}}",
                   run->group->meta.namespace, member->name, owner_reference(run),
                   SNAPSHOT_IN_GROUP_FINALIZER, SNAPSHOT_SOURCE_FINALIZER,
                   erases ? SNAPSHOT_BOUND_FINALIZER : NULL,
                   str_or(pv ? pv->claim_name : NULL, "")));
}

static struct step bind_content(const struct group_run *run, const struct member *member)
{
    struct arena *arena = run->ctx->arena;
    const struct kube_object *content = &member->content->meta;
    return step_patch(
        run->ctx, &run->view->caches[CONTENTS], content,
        json_build(arena, "{metadata: {finalizers: %p}, spec: {volumeSnapshotRef: {uid: %s}}}",
                   finalizers_changed(arena, content, NAMES(CONTENT_FINALIZER), NULL),
                   member->snapshot->meta.uid));
}

static struct step make_member(const struct group_run *run, const struct member *member)
{
    const struct content *content = member->content;
    if (!content)
        return create_content(run, member);
    // Release 0.1.0 may have taken another snapshot for a content that upstream's controller made.
    const char *handle = json_get_string(member->info, "snapshotHandle");
    if (!content->handle || (handle && !str_eq(content->handle, handle)) ||
        (!content->ready && !content->error && json_get_bool(member->info, "readyToUse")))
        return fill_content(run, member);
    if (!member->snapshot)
        return create_snapshot(run, member);
    // Any other UID is that of a member which was removed by force.
    if (!str_eq(content->snapshot_uid, member->snapshot->meta.uid) && !content->meta.terminating)
        return bind_content(run, member);
    return step_done();
}

// Once the group has been ready, its members are the user's: backup tools detach and delete them.
// A group that has lost data is no longer ready, and its content then has an error.
static const struct json *members_to_make(const struct group_run *run)
{
    const struct content *content = &run->content->content;
    if (run->group->ready || !content->handle || (content->error && !content->ready))
        return NULL;
    return json_parse_or_null(run->ctx->arena, run->content->members);
}

const struct snapshot *group_snapshot_in_the_way(const struct group_run *run)
{
    JSON_FOREACH (info, members_to_make(run)) {
        const struct member member = member_of(run, info);
        if (member.snapshot && !content_is_bound_to(member.content, member.snapshot) &&
            (!str_eq(member.snapshot->group_uid, run->group->meta.uid) ||
             !snapshot_is_member(run->view, member.snapshot)))
            return member.snapshot;
    }
    return NULL;
}

struct step group_make_members(const struct group_run *run)
{
    JSON_FOREACH (info, members_to_make(run)) {
        const struct member member = member_of(run, info);
        struct step step = make_member(run, &member);
        if (step.kind != STEP_DONE)
            return step;
    }
    return step_done();
}

bool group_members_are_ready(const struct group_run *run)
{
    const struct json *members = json_parse_or_null(run->ctx->arena, run->content->members);
    JSON_FOREACH (info, members) {
        const struct member member = member_of(run, info);
        if (!content_is_bound_to(member.content, member.snapshot) || !member.snapshot->ready)
            return false;
    }
    return json_first(members) != NULL;
}

struct step group_own_members(const struct group_run *run)
{
    const struct view *view = run->view;
    struct arena *arena = run->ctx->arena;
    VIEW_FOREACH (struct snapshot, snapshot, view, SNAPSHOTS) {
        const struct content *content = view_get(view, CONTENTS, snapshot->source_content);
        if (snapshot->group_uid || snapshot->meta.terminating ||
            !str_eq(snapshot->meta.namespace, run->group->meta.namespace) ||
            !content_is_bound_to(content, snapshot) ||
            !str_eq(content->driver, run->content->content.driver) ||
            !strv_contains(run->content->source_members, content->source_handle))
            continue;
        struct json *owners = json_parse_or_null(arena, str_or(snapshot->other_owners, "[]"));
        json_append(owners, owner_reference(run));
        return step_patch(run->ctx, &view->caches[SNAPSHOTS], &snapshot->meta,
                          json_build(arena, "{metadata: {ownerReferences: %p}}", owners));
    }
    return step_done();
}
