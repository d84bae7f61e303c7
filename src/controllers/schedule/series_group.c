// The schedule of claims that are taken together. A VolumeGroupSnapshot selects claims by label, so
// each member gets SCHEDULE_MEMBER_LABEL. The first member by name runs the schedule for all.
#include "controllers/groups.h"
#include "controllers/schedule/series.h"
#include "volume/group.h"

// While the class is missing, it is not known whether that names a group, so the label stays.
static const char *group_named_for(const struct view *view, const struct claim *claim)
{
    if (claim->meta.terminating || claim_is_unbound(claim))
        return NULL;
    const struct schedule_annotations *of_class = schedule_of_class(view, claim);
    const char *group = timetable_group(&claim->schedule, of_class);
    return schedule_lacks_class(view, claim) && !timetable_stated_group(&claim->schedule) &&
                   !str_eq(claim->schedule.interval, "off")
               ? claim->member_of
               : group;
}

static const char *wanted_label(const struct view *view, const struct claim *claim)
{
    const char *group = group_named_for(view, claim);
    return group && kube_is_label_name(group) ? group : NULL;
}

struct step series_label_member(const struct view *view, const struct reconcile_context *ctx,
                                const struct claim *claim)
{
    if (!claim)
        return step_done();
    const char *wanted = wanted_label(view, claim);
    if (str_eq(wanted, claim->member_of))
        return step_done();
    struct json *value =
        wanted ? json_build(ctx->arena, "%s", wanted) : json_new(ctx->arena, JSON_NULL);
    return step_by_owner(view, pv_store(view, claim_bound_pv(view, claim)),
                         step_patch(ctx, &view->caches[CLAIMS], &claim->meta,
                                    json_build(ctx->arena, "{metadata: {labels: {%s: %p}}}",
                                               SCHEDULE_MEMBER_LABEL, value)));
}

// NULL while a member's label is about to change.
static const struct claim *first_member(const struct series *series, const char *index_key)
{
    const struct claim *first = series->claim;
    KEY_INDEX_FOREACH (key, &series->view->claims_by_group, index_key) {
        const struct claim *member = view_get(series->view, CLAIMS, key);
        if (!str_eq(wanted_label(series->view, member), series->group))
            return NULL;
        if (strcmp(member->meta.name, first->meta.name) < 0)
            first = member;
    }
    return first;
}

// A first member that has no volume runs no schedule, and one on another node reports nothing here.
static int check_first_member(const struct series *series, const struct claim *first,
                              struct err *err)
{
    const struct pv *pv = claim_bound_pv(series->view, first);
    if (!pv)
        return err_set(err, -ENOENT, "claim %s of group %s: it has no volume", first->meta.key,
                       series->group);
    if (!str_eq(pv_store(series->view, pv), series->store))
        return err_set(err, -EXDEV,
                       "claims %s and %s of group %s are not on one node with one driver; give "
                       "each node's claims their own " SCHEDULE_GROUP_KEY,
                       first->meta.name, series->claim->meta.name, series->group);
    return 0;
}

static int add_member(struct series *series, const struct claim *member, const char **ret_id,
                      struct timetable *merged, struct err *err)
{
    const struct pv *pv = claim_bound_pv(series->view, member);
    struct timetable timetable;
    if (!pv)
        return err_set(err, -ENOENT, "it has no volume");
    if (timetable_read(&member->schedule, schedule_of_class(series->view, member), &timetable,
                       err) < 0)
        return err_code(err);
    timetable_merge(merged, &timetable);
    series->lacks_class |= schedule_lacks_class(series->view, member);
    *ret_id = pv->handle;
    return 0;
}

static int check_api(const struct view *view, struct err *err)
{
    for (enum cache_id cache = GROUPS; cache <= GROUP_CLASSES; cache++)
        if (view->caches[cache].state == KUBE_CACHE_NOT_SERVED ||
            view->caches[cache].state == KUBE_CACHE_FORBIDDEN)
            return err_set(err, -ENOTSUP,
                           "Orlop cannot read %s of " GROUP_SNAPSHOT_GROUP "/v1; run `orlop apply` "
                           "as an administrator, or remove " SCHEDULE_GROUP_KEY,
                           view->caches[cache].kind->plural);
    return 0;
}

// A schedule that is wrong counts too, so that it is reported.
static bool has_schedule(const struct view *view, const char *index_key)
{
    KEY_INDEX_FOREACH (key, &view->claims_by_group, index_key) {
        const struct claim *member = view_get(view, CLAIMS, key);
        struct timetable timetable;
        struct err ignored;
        if (timetable_read(&member->schedule, schedule_of_class(view, member), &timetable,
                           &ignored) < 0 ||
            timetable.interval_ns)
            return true;
    }
    return false;
}

int series_read_group(struct series *series, struct err *err)
{
    const struct view *view = series->view;
    struct arena *arena = series->ctx->arena;
    series->group = group_named_for(view, series->claim);
    if (!series->group)
        return 0;
    if (!kube_is_label_name(series->group))
        return err_set(err, -EINVAL,
                       SCHEDULE_GROUP_KEY
                       " is \"%.70s\"; write up to 63 lower-case letters, digits "
                       "and dashes",
                       series->group);
    const char *index_key = kube_key(arena, series->claim->meta.namespace, series->group);
    if (view->backs_up && !has_schedule(view, index_key))
        return 0;
    size_t count = key_index_count(&view->claims_by_group, index_key);
    if (count > MOST_GROUP_MEMBERS)
        return err_set(err, -E2BIG, "group %s has more than %d claims; divide it", series->group,
                       MOST_GROUP_MEMBERS);
    const struct claim *first = first_member(series, index_key);
    if (!first || !str_eq(series->claim->member_of, series->group))
        return 0;
    if (first != series->claim)
        return check_first_member(series, first, err);
    if (check_api(view, err) < 0)
        return err_code(err);

    struct timetable merged = {0};
    const char **id = series->volume_ids = arena_alloc(arena, (count + 1) * sizeof *id);
    KEY_INDEX_FOREACH (key, &view->claims_by_group, index_key)
        if (add_member(series, view_get(view, CLAIMS, key), id++, &merged, err) < 0)
            return err_wrap(err, "claim %s of group %s", key, series->group);
    if (!merged.interval_ns)
        return err_set(
            err, -EINVAL,
            "no claim of group %s has a schedule; annotate one with " SCHEDULE_INTERVAL_ANNOTATION,
            series->group);
    if (series->lacks_class)
        merged.keep = TIMETABLE_MOST_KEEP;
    if (view_is_current(view, GROUPS) && view_is_current(view, GROUP_CONTENTS))
        series->timetable = merged;
    return 0;
}

// It may hold the only snapshots of a claim that has left the group, or was deleted. A
// pre-provisioned one does not say which volumes it shows.
bool series_covers(const struct series *series, const struct snapshot *group)
{
    if (group->source_content)
        return false;
    const struct group_content *content = group_bound_content(series->view, group);
    if (!content || !content->content.handle)
        return true;
    for (size_t i = strv_length(content->volume_handles); i-- > 0;)
        if (!strv_contains(series->volume_ids, content->volume_handles[i]))
            return false;
    return true;
}

bool series_has_joined_since(const struct series *series, const struct snapshot *member)
{
    const struct group_content *content = group_bound_content(series->view, member);
    return content && strv_length(content->volume_handles) < strv_length(series->volume_ids);
}

static bool shows_all_of(const struct series *series, const struct snapshot *group,
                         const struct snapshot *other)
{
    const char *const *shown = group_bound_content(series->view, group)->volume_handles;
    for (const char *const *id = group_bound_content(series->view, other)->volume_handles; *id;
         id++)
        if (!strv_contains(shown, *id))
            return false;
    return true;
}

size_t series_count_stand_ins(const struct series *series, size_t index, size_t first,
                              size_t enough)
{
    size_t count = 0;
    for (size_t i = series->ready_count; i-- > first && count < enough;)
        count += i != index && (!series->group || shows_all_of(series, series->ready[i].snapshot,
                                                               series->ready[index].snapshot));
    return count;
}
