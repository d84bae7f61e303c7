// Takes and erases the group snapshots of Orlop's own volumes, as a driver's csi-snapshotter
// sidecar would, under either snapshot controller. The node that has the first volume serves the
// group.
#include <assert.h>

#include "codec/times.h"
#include "controllers/groups.h"
#include "controllers/reconcilers.h"
#include "controllers/store_steps.h"

enum { AWAIT_OWNER_MS = 5000 };

struct request {
    const struct view *view;
    const struct reconcile_context *ctx;
    const struct group_content *group;
    const struct content *content; // within it
    const struct cached_objects *cache;
};

static struct event *warning(const struct request *request, const char *reason, const char *message)
{
    struct arena *arena = request->ctx->arena;
    return event_new(arena, &group_content_kind, &request->content->meta, EVENT_WARNING, reason,
                     arena_strdup(arena, message));
}

static struct step report_error(const struct request *request, const char *message)
{
    const struct reconcile_context *ctx = request->ctx;
    if (str_eq(request->content->error, message) && !request->content->ready)
        return step_done();
    return step_with_event(
        step_patch_status(
            ctx, request->cache, &request->content->meta,
            json_build(ctx->arena, "{status: {readyToUse: false, error: {message: %s, time: %s}}}",
                       message, time_format(ctx->now_ns).text)),
        warning(request, "GroupSnapshotCreationFailed", message));
}

static struct step report_ready(const struct request *request, const struct record *const *members)
{
    struct arena *arena = request->ctx->arena;
    const struct content *content = request->content;
    if (content->ready && !content->error)
        return step_done();
    assert(*members);
    struct json *list = json_new(arena, JSON_ARRAY);
    for (const struct record *const *member = members; *member; member++)
        json_append(list, json_build(arena,
                                     "{volumeHandle: %s, snapshotHandle: %s, creationTime: %ld, "
                                     "restoreSize: %ld, readyToUse: true}",
                                     (*member)->source_id, (*member)->id, (*member)->created_ns,
                                     (*member)->bytes));
    return step_patch_status(
        request->ctx, request->cache, &content->meta,
        json_build(arena,
                   "{status: {volumeGroupSnapshotHandle: %s, creationTime: %s, readyToUse: true, "
                   "volumeSnapshotInfoList: %p, error: null}}",
                   members[0]->group_id, time_format(members[0]->created_ns).text, list));
}

// Why the volumes are not all in this store; NULL if they are, or if nothing says where one is.
static const char *why_apart(const struct request *request)
{
    const struct view *view = request->view;
    for (const char *const *id = request->group->volume_handles; *id; id++) {
        const struct pv *pv = view_next_pv_of(view, *id, &(struct pv_cursor){0});
        const char *store = pv_store(view, pv), *where = "another node";
        if (!store || view_is_my_store(view, store))
            continue;
        VIEW_FOREACH (struct node, node, view, NODES)
            if (str_eq(node->store, store))
                where = str_join(request->ctx->arena, "node ", node->meta.name, NULL);
        return arena_printf(request->ctx->arena,
                            "the group spans nodes: claim %s is on %s, and others are on node %s. "
                            "Only the volumes of one node can be taken at one instant; make a "
                            "group for each node",
                            str_or(pv->claim_name, *id), where, view->node_name);
    }
    return NULL;
}

static struct step step_to_take(const struct request *request, const struct snapshot_class *class)
{
    struct arena *arena = request->ctx->arena;
    const struct content *content = request->content;
    const char *const *volume_ids = request->group->volume_handles;
    const char **names = arena_alloc(arena, (strv_length(volume_ids) + 1) * sizeof *names);
    for (size_t i = 0; volume_ids[i]; i++)
        names[i] = member_snapshot_name(arena, content->snapshot_uid, volume_ids[i]);
    const struct group_spec spec = {
        .name = str_join(arena, GROUP_NAME_PREFIX, content->snapshot_uid, NULL),
        .volume_ids = volume_ids,
        .member_names = names,
        .parameters = class ? json_parse_or_null(arena, class->parameters) : NULL,
        .owner = {content->snapshot_namespace, content->snapshot_name, content->snapshot_uid,
                  content->class_name},
        .retained = str_eq(content->deletion_policy, "Retain")};
    return step_take_group(request->ctx, &spec);
}

static struct step take(const struct request *request)
{
    const struct view *view = request->view;
    const struct reconcile_context *ctx = request->ctx;
    const struct content *content = request->content;
    if (!content->source_volume)
        return report_error(request, "the content names no volume; fill in spec.source");
    // The finalizer keeps the content from being deleted while the data stays behind.
    bool is_held = has_finalizer(&content->meta, GROUP_CONTENT_FINALIZER);
    if (!is_held && content->meta.terminating)
        return step_done();
    if (!is_held || !content->store)
        return step_patch(ctx, request->cache, &content->meta,
                          json_build(ctx->arena,
                                     "{metadata: {annotations: {%s: %s}, finalizers: %p}}",
                                     STORE_ANNOTATION, view->store_id,
                                     finalizers_changed(ctx->arena, &content->meta,
                                                        NAMES(GROUP_CONTENT_FINALIZER), NULL)));

    const struct cached_objects *classes = &view->caches[GROUP_CLASSES];
    const struct snapshot_class *class = cached_object(classes, NULL, content->class_name);
    if (!class && !str_empty(content->class_name)) {
        if (!reconcile_has_refreshed(ctx, classes, NULL, content->class_name))
            return step_refresh(ctx, classes, NULL, content->class_name);
        return report_error(request,
                            arena_printf(ctx->arena,
                                         "VolumeGroupSnapshotClass %s does not exist; create it",
                                         content->class_name));
    }
    struct err duplicate;
    const char *why =
        view_check_no_duplicate_store(view, &duplicate) < 0 ? duplicate.msg : why_apart(request);
    if (why)
        return report_error(request, why);

    struct step step = step_to_take(request, class);
    const struct err *failure = reconcile_failure(ctx, step.name);
    if (!failure || failure->code == -ECANCELED)
        return step;
    struct step report = report_error(
        request, str_join(ctx->arena, failure->code == -ENOSPC ? NO_SPACE_MARKER ": " : "",
                          failure->msg, NULL));
    return report.kind == STEP_DONE ? step : report;
}

// Somebody may have given one member's content policy Retain. If that content has gone, only the
// record tells. Policy Retain of the group itself marks every record, and says nothing about one.
static bool is_retained_alone(const struct view *view, const struct record *member,
                              int64_t retained_count)
{
    bool has_content = false;
    VIEW_FOREACH (struct content, content, view, CONTENTS) {
        if (!str_eq(content_handle(content), member->id))
            continue;
        if (!str_eq(content->deletion_policy, "Delete"))
            return true;
        has_content = true;
    }
    return !has_content && member->retained && retained_count < member->group_size;
}

// A pre-provisioned content speaks only for the members that it lists.
static const char **members_to_erase(const struct request *request)
{
    const struct view *view = request->view;
    struct arena *arena = request->ctx->arena;
    const struct record **members =
        group_members(view->volumes, hostpath_group_id(view, arena, request->content), arena);
    int64_t retained_count = 0;
    for (const struct record **member = members; *member; member++)
        retained_count += (*member)->retained;
    const struct record **end = members;
    for (const struct record **member = members; *member; member++)
        if (!is_retained_alone(view, *member, retained_count) &&
            (!request->content->source_handle ||
             strv_contains(request->group->source_members, (*member)->id)))
            *end++ = *member;
    *end = NULL;
    return records_ids(arena, members);
}

static struct step release(const struct request *request)
{
    const struct view *view = request->view;
    const struct reconcile_context *ctx = request->ctx;
    const struct content *content = request->content;
    if (!has_finalizer(&content->meta, GROUP_CONTENT_FINALIZER))
        return step_done();
    struct step let_go = step_change_finalizers(ctx, request->cache, &content->meta, NULL,
                                                NAMES(GROUP_CONTENT_FINALIZER));
    const char *store = content_store(view, content);
    bool is_mine = view_is_my_store(view, store);
    bool may_have_data = store && (content_handle(content) || content->store);
    if (!may_have_data || !str_eq(content->deletion_policy, "Delete")) {
        let_go.delay_ms = store && !is_mine ? AWAIT_OWNER_MS : 0;
        return let_go;
    }
    struct err err;
    if ((is_mine ? view_check_no_duplicate_store(view, &err)
                 : view_check_store_present(view, store, &err)) < 0)
        return step_with_event(step_done(), warning(request, "GroupSnapshotDeleteError", err.msg));
    if (!is_mine)
        return step_done();
    if (volumes_is_away(view->volumes, ITEM_SNAPSHOT, hostpath_group_id(view, ctx->arena, content)))
        return step_with_event(step_done(),
                               warning(request, "GroupSnapshotDeleteError",
                                       "a pool with some of its members is absent, so its deletion "
                                       "waits; see `orlop status` on its node"));
    const char **ids = members_to_erase(request);
    if (!*ids)
        return let_go;
    if (!reconcile_has_refreshed(ctx, request->cache, NULL, content->meta.name))
        return step_refresh(ctx, request->cache, NULL, content->meta.name);
    struct step step = step_erase_snapshots(ctx, ids);
    step.failure_event = warning(request, "GroupSnapshotDeleteError", NULL);
    return step;
}

// A pre-provisioned content must name the very members that the group has.
static int check_listed_members(const struct request *request, const struct record *const *members,
                                struct err *err)
{
    const char *const *listed = request->group->source_members;
    for (; request->content->source_handle && *members; members++)
        if (!strv_contains(listed, (*members)->id) ||
            (int64_t)strv_length(listed) != (*members)->group_size)
            return err_set(
                err, -EINVAL,
                "volumeSnapshotHandles are not the members of that group; take them from "
                "`orlop snapshot list --json`");
    return 0;
}

static struct step report_elsewhere(const struct request *request, const char *store)
{
    struct err err;
    if (!store)
        err_format(&err, -ENOENT, "no node has %.200s; see `orlop snapshot list --json`",
                   str_or(content_handle(request->content),
                          str_or(request->content->source_volume, "its volumes")));
    else if (request->content->ready || view_check_store_present(request->view, store, &err) == 0)
        return step_done();
    struct step step = report_error(request, err.msg);
    step.delay_ms = AWAIT_OWNER_MS;
    return step;
}

struct step hostpath_group_next(const struct view *view, const struct reconcile_context *ctx)
{
    const struct group_content *group = view_get(view, GROUP_CONTENTS, ctx->key);
    if (!group || !str_eq(group->content.driver, HOSTPATH_DRIVER))
        return step_done();
    const struct content *content = &group->content;
    const struct request request = {view, ctx, group, content, &view->caches[GROUP_CONTENTS]};
    if (content_is_released(content))
        return release(&request);
    const char *store = content_store(view, content);
    if (!view_is_my_store(view, store))
        return report_elsewhere(&request, store);
    if (!content_handle(content) && str_empty(content->snapshot_uid))
        return report_error(&request, "the content names volumes but no VolumeGroupSnapshot's UID; "
                                      "to import a group, use spec.source.groupSnapshotHandles");

    const char *id = hostpath_group_id(view, ctx->arena, content);
    if (volumes_is_away(view->volumes, ITEM_SNAPSHOT, id))
        return step_done();
    const struct record **members = group_members(view->volumes, id, ctx->arena);
    if (!*members && !content_handle(content))
        return content->being_deleted ? step_done() : take(&request);
    struct err err;
    if (group_check_whole(members, &err) == 0 && check_listed_members(&request, members, &err) == 0)
        return report_ready(&request, members);
    return view_duplicate_store(view) ? step_done() : report_error(&request, err.msg);
}
