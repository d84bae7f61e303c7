#include "controllers/snapshot/other_drivers.h"
#include "controllers/groups.h"

static bool is_other(const char *driver)
{
    return driver && !str_eq(driver, HOSTPATH_DRIVER);
}

static const char *driver_of_claim(const struct view *view, const struct claim *claim)
{
    const struct pv *pv = claim_bound_pv(view, claim);
    return pv ? pv->driver : claim ? claim->provisioner : NULL;
}

static const char *driver_of_snapshot(const struct view *view, const struct snapshot *snapshot)
{
    auto_arena struct arena arena = {0};
    const struct content *content =
        view_get(view, CONTENTS, snapshot_content_name(view, &arena, snapshot));
    if (content)
        return content->driver;
    const struct snapshot_class *class = view_get(view, SNAPSHOT_CLASSES, snapshot->class_name);
    const char *of_class = class ? class->driver : NULL;
    const char *of_claim = driver_of_claim(
        view, view_find(view, CLAIMS, snapshot->meta.namespace, snapshot->source_claim));
    // If the two disagree and one is Orlop's, the mistake is Orlop's to report.
    return str_eq(of_class, HOSTPATH_DRIVER) ? of_class : str_or(of_claim, of_class);
}

// NULL until the group has a class, which its first step gives it.
static const char *driver_of_group(const struct view *view, const struct snapshot *group)
{
    auto_arena struct arena arena = {0};
    const struct content *content =
        view_get(view, GROUP_CONTENTS, group_content_name(&arena, group));
    const struct snapshot_class *class = view_get(view, GROUP_CLASSES, group->class_name);
    return content ? content->driver : class ? class->driver : NULL;
}

bool other_driver_owns(const struct view *view, enum reconciler_id reconciler, const char *key)
{
    if (reconciler == SOURCE_CLAIM)
        return is_other(driver_of_claim(view, view_get(view, CLAIMS, key)));
    if (reconciler == GROUP_SNAPSHOT) {
        const struct snapshot *group = view_get(view, GROUPS, key);
        return group && is_other(driver_of_group(view, group));
    }
    if (reconciler == CONTENT || reconciler == GROUP_CONTENT) {
        const struct content *content =
            view_get(view, reconciler == CONTENT ? CONTENTS : GROUP_CONTENTS, key);
        return content && is_other(content->driver);
    }
    const struct snapshot *snapshot = view_get(view, SNAPSHOTS, key);
    return snapshot && is_other(driver_of_snapshot(view, snapshot));
}

const struct snapshot *other_drivers_waiting_snapshot(const struct view *view)
{
    VIEW_FOREACH (struct snapshot, snapshot, view, SNAPSHOTS)
        if ((!snapshot->ready || snapshot->meta.terminating) &&
            is_other(driver_of_snapshot(view, snapshot)))
            return snapshot;
    return NULL;
}
