#include "controllers/groups.h"

#include "store/ids.h"

// Backup tools take a member's owner reference and finalizers away, and a tenant can give them to
// any snapshot. So a content, which no tenant can write, counts for more.
bool snapshot_is_member(const struct view *view, const struct snapshot *snapshot)
{
    auto_arena struct arena arena = {0};
    if (snapshot->source_content || view_get(view, CONTENTS, single_content_name(&arena, snapshot)))
        return false;
    return snapshot->group_uid || snapshot->group_name ||
           has_finalizer(&snapshot->meta, SNAPSHOT_IN_GROUP_FINALIZER) ||
           content_is_bound_to(
               view_get(view, CONTENTS, member_content_name(&arena, snapshot->meta.name)),
               snapshot);
}

bool content_is_member(const struct content *content)
{
    return content->group_handle || content->was_made_for_group;
}

const char *member_snapshot_name(struct arena *arena, const char *group_uid,
                                 const char *volume_handle)
{
    return str_join(arena, "snapshot-",
                    hash_in_hex(arena, str_join(arena, group_uid, volume_handle, NULL)), NULL);
}

const char *member_content_name(struct arena *arena, const char *snapshot_name)
{
    return str_join(arena, "snapcontent-", str_or(str_after(snapshot_name, "snapshot-"), "none"),
                    NULL);
}

const char *group_content_name(struct arena *arena, const struct snapshot *group)
{
    return str_or(group->source_content,
                  str_join(arena, "groupsnapcontent-", group->meta.uid, NULL));
}

const struct group_content *group_bound_content(const struct view *view,
                                                const struct snapshot *group)
{
    auto_arena struct arena arena = {0};
    const struct group_content *found =
        view_get(view, GROUP_CONTENTS, group_content_name(&arena, group));
    return found && content_is_bound_to(&found->content, group) ? found : NULL;
}

const char *hostpath_group_id(const struct view *view, struct arena *arena,
                              const struct content *group_content)
{
    if (content_handle(group_content))
        return content_handle(group_content);
    return snapshot_id_for(arena,
                           str_join(arena, GROUP_NAME_PREFIX, group_content->snapshot_uid, NULL),
                           view->store_id);
}

const struct group_content *group_content_of(const struct view *view, const struct record *snapshot)
{
    VIEW_FOREACH (struct group_content, group, view, GROUP_CONTENTS) {
        auto_arena struct arena arena = {0};
        if (str_eq(hostpath_group_id(view, &arena, &group->content), snapshot->group_id))
            return group;
    }
    return NULL;
}

bool groups_are_known(const struct view *view)
{
    for (enum cache_id cache = GROUPS; cache <= GROUP_CONTENTS; cache++)
        if (!view_is_current(view, cache) && view->caches[cache].state != KUBE_CACHE_NOT_SERVED)
            return false;
    return true;
}
