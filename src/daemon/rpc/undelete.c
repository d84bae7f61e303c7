#include "daemon/rpc/undelete.h"

#include "base/map.h"
#include "base/str.h"
#include "daemon/rpc/lookup.h"
#include "volume/kept.h"

static void reply(void *call, const struct record *record, const struct err *err)
{
    (void)record;
    if (err)
        control_fail(call, err);
    else
        control_reply(call, json_new(control_call_arena(call), JSON_OBJECT));
}

// NULL-terminated, with room for every kept item.
static const struct kept_item **empty_selection(const struct admin *admin, struct arena *arena)
{
    size_t count = 0;
    LIST_FOREACH (struct kept_item, kept, volumes_kept(admin->volumes))
        count++;
    return arena_alloc(arena, (count + 1) * sizeof(const struct kept_item *));
}

void admin_erase_kept(const struct admin *admin, struct control_call *call, enum item_kind kind,
                      const char *id)
{
    const struct kept_item **items = empty_selection(admin, control_call_arena(call)),
                           **end = items;
    LIST_FOREACH (struct kept_item, kept, volumes_kept(admin->volumes)) {
        const struct record *record = kept->record;
        const char *its_id = record->kind == kind  ? record->id
                             : kind == ITEM_VOLUME ? record->source_id
                                                   : NULL;
        if (its_id && str_eq(its_id, id) && !kept->is_being_erased)
            *end++ = kept;
    }
    struct err err;
    err_format(&err, -ENOENT, "nothing is kept of %s %.200s", item_kind_name(kind), str_or(id, ""));
    if (*items)
        kept_erase(admin->volumes, items, (struct volume_waiter){reply, call});
    else
        control_fail(call, &err);
}

struct wish {
    const char **ids[ITEM_KINDS];
    const char *snapshots_in; // a namespace
};

static bool is_wished(const struct wish *wish, const struct kept_item *kept)
{
    const struct record *record = kept->record;
    if (kept->kind != KEPT_SNAPSHOT)
        return kept->kind == KEPT_VOLUME && strv_contains(wish->ids[ITEM_VOLUME], record->id);
    // Only an item that was asked for by its id has to be there.
    return strv_contains(wish->ids[ITEM_SNAPSHOT], record->id) ||
           (!kept->is_being_erased &&
            (strv_contains(wish->ids[ITEM_VOLUME], record->source_id) ||
             (wish->snapshots_in && str_eq(record->owner.namespace, wish->snapshots_in))));
}

// Of several with one id, the last to be deleted counts.
static int select_wished(const struct admin *admin, const struct wish *wish,
                         const struct kept_item **items, struct err *err)
{
    struct map found[ITEM_KINDS] = {0};
    int r = 0;
    for (struct list_link *link = volumes_kept(admin->volumes)->last; link; link = link->previous) {
        struct kept_item *kept = LIST_OWNER(link, struct kept_item);
        const struct record *record = kept->record;
        if (!is_wished(wish, kept) || map_put(&found[record->kind], record->id, kept))
            continue;
        *items++ = kept;
        if (!controllers_may_undelete(admin->controllers, record))
            r = err_set(err, -EBUSY,
                        "the objects of %s %s have not gone yet, or the API server cannot confirm "
                        "that; see `orlop status`, and try again",
                        item_kind_name(record->kind), record->id);
    }
    for (int kind = 0; kind < ITEM_KINDS; kind++) {
        for (const char **id = wish->ids[kind]; *id; id++)
            if (!map_get(&found[kind], *id))
                r = err_set(err, -ENOENT, "%s %.200s is not kept; see `orlop %s list --deleted`",
                            item_kind_name(kind), *id, item_kind_name(kind));
        map_free(&found[kind]);
    }
    return r;
}

static void refuse_for_room(struct control_call *call, struct err *err)
{
    err_format(err, err->code, "%s. See `orlop df`, and free some space or pass --erase-others",
               err->msg);
    control_fail(call, err);
}

void admin_undelete(void *context, struct control_call *call, const struct json *params)
{
    const struct admin *admin = context;
    struct arena *arena = control_call_arena(call);
    struct err err;
    // Without a store, every lookup fails and says so.
    if (!admin->volumes && !admin_lookup(admin, ITEM_VOLUME, NULL, &err)) {
        control_fail(call, &err);
        return;
    }
    const struct wish wish = {
        {json_get_strings(arena, params, "volumes"), json_get_strings(arena, params, "snapshots")},
        json_get_string(params, "snapshotsIn")};
    const struct record_owner claim = {.namespace = json_get_string(params, "claim.namespace"),
                                       .name = json_get_string(params, "claim.name")};
    const struct kept_item **items = empty_selection(admin, arena);
    if (select_wished(admin, &wish, items, &err) < 0)
        control_fail(call, &err);
    else if (!json_get_bool(params, "eraseOthers") &&
             kept_check_room_for(admin->volumes, items, &err) < 0)
        refuse_for_room(call, &err);
    else if (*items)
        kept_undelete(admin->volumes, items, &claim, (struct volume_waiter){reply, call});
    else
        reply(call, NULL, NULL);
}
