#include "daemon/rpc/lookup.h"

#include "base/str.h"
#include "daemon/rpc/pool_report.h"
#include "kube/name.h"
#include "volume/pool.h"

const struct record *admin_lookup(const struct admin *admin, enum item_kind kind, const char *text,
                                  struct err *err)
{
    if (!admin->volumes) {
        err_format(err, -EOPNOTSUPP,
                   "this daemon keeps no volumes: it is configured with `hostpath: false`");
        return NULL;
    }
    const struct record *found = volumes_find(admin->volumes, kind, text);
    if (found)
        return found;

    auto_arena struct arena arena = {0};
    struct {
        const struct record *record;
        const char *ids;
        unsigned count;
    } in_use = {0}, orphans = {0}, *matches;
    for (const struct record **each = volumes_list(admin->volumes, kind, &arena); *each; each++) {
        const struct record *record = *each;
        const struct record_owner *owner = &record->owner;
        if (record->ephemeral || str_empty(owner->name) ||
            !str_eq(text, arena_printf(&arena, "%s/%s", str_or(owner->namespace, ""), owner->name)))
            continue;
        matches = controllers_is_orphan(admin->controllers, record) ? &orphans : &in_use;
        matches->record = record;
        matches->ids = matches->count++ ? arena_printf(&arena, "%s, %s", matches->ids, record->id)
                                        : record->id;
    }
    const struct pool *absent = volumes_absent_pool_of(admin->volumes, kind, text);
    const char *pool_name = absent ? absent->settings.name : NULL;
    // An orphan must not stand in for a volume that is only out of reach.
    if (absent || (kind == ITEM_VOLUME && !in_use.count &&
                   volumes_absent_claim(admin->volumes, text, &pool_name))) {
        err_format(err, -ENOMEDIUM, "%s %.200s is in pool %s, which is absent; see `orlop status`",
                   item_kind_name(kind), text, pool_name);
        return NULL;
    }
    matches = in_use.count ? &in_use : &orphans;
    if (matches->count == 1)
        return matches->record;

    const char *noun = item_kind_name(kind);
    if (matches->count)
        err_format(err, -EINVAL, "%u %ss have served %.130s; name one by its id: %s",
                   matches->count, noun, text, matches->ids);
    else if (pools_absent(admin->volumes, &arena))
        err_format(err, -ENOENT,
                   "this node has no %s \"%.200s\", unless it is in the absent pool %s; see `orlop "
                   "status`",
                   noun, str_or(text, ""), pools_absent(admin->volumes, &arena)->first->text);
    else
        err_format(err, -ENOENT,
                   "this node has no %s \"%.200s\"; give an id or NAMESPACE/NAME from `orlop %s "
                   "list`. A deleted one needs `orlop %s undelete` first",
                   noun, str_or(text, ""), noun, noun);
    return NULL;
}

bool admin_has_absent_namesake(const struct admin *admin, const struct record *volume)
{
    auto_arena struct arena arena = {0};
    return volumes_absent_claim(admin->volumes,
                                kube_key(&arena, volume->owner.namespace, volume->owner.name),
                                &(const char *){NULL});
}
