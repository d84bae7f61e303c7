#include "cli/kept_list.h"

#include "base/str.h"
#include "cli/remote.h"
#include "codec/quantity.h"
#include "kube/name.h"

int kept_list_read(const char *socket, enum item_kind kind, struct arena *arena, struct json **ret,
                   struct err *err)
{
    if (remote_call(socket, kind == ITEM_VOLUME ? "volume.list" : "snapshot.list",
                    json_build(arena, "{deleted: true}"), arena, ret, err) < 0)
        return err_code(err);
    // An older daemon ignores the parameter, and lists the items that are in use.
    if (!json_get_bool(*ret, "deleted"))
        return err_set(err, -EPROTO, "the daemon is older than this command; restart it");
    *ret = json_member(*ret, kind == ITEM_VOLUME ? "volumes" : "snapshots");
    return 0;
}

const char *listed_owner_key(struct arena *arena, const struct json *item)
{
    const struct json *owner = json_member(item, "claim");
    owner = owner ? owner : json_member(item, "volumeSnapshot");
    return kube_key(arena, json_get_string(owner, "namespace"), json_get_string(owner, "name"));
}

const char *kept_list_describe(struct arena *arena, const struct json *item)
{
    const char *id = json_get_string(item, "id"), *when = json_get_string(item, "deletedAt");
    if (!when)
        return arena_printf(arena, "%s (not deleted, but without a claim)", id);
    return arena_printf(arena, "%s (deleted at %s, holds %s)", id, when,
                        quantity_human(json_get_int(item, "heldBytes", 0)).text);
}

int kept_list_find(const struct json *items, const char *name, bool with_replaced,
                   struct arena *arena, const struct json **ret, struct err *err)
{
    auto_buf struct buf all = {0};
    bool is_ambiguous = false;
    *ret = NULL;
    JSON_FOREACH (item, items) {
        const char *id = json_get_string(item, "id");
        if ((!with_replaced && json_get_bool(item, "replaced")) ||
            (!str_eq(id, name) && !str_eq(listed_owner_key(arena, item), name)))
            continue;
        is_ambiguous |= *ret && !str_eq(json_get_string(*ret, "id"), id);
        buf_printf(&all, "%s%s", *ret ? ", " : "", kept_list_describe(arena, item));
        *ret = item;
    }
    if (is_ambiguous)
        return err_set(err, -EINVAL,
                       "several deleted items have served %.130s; name one by its id from `list "
                       "--deleted`: %s",
                       name, buf_text(&all));
    if (*ret)
        return 0;
    return err_set(
        err, -ENOENT,
        "this node keeps nothing of \"%.200s\"; give an id or NAMESPACE/NAME from `orlop "
        "volume list --deleted` or `orlop snapshot list --deleted`",
        name);
}
