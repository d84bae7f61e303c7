#include "fake_store.h"

#include "base/str.h"
#include "codec/quantity.h"
#include "codec/times.h"
#include "unit.h"
#include "volume/audit.h"
#include "volume/health.h"
#include "volume/kept.h"

// Its header would bring in the real struct volumes.
volume_type_finder backend_find_type;

struct fake_item {
    struct record record;
    const struct json *fields;
};

struct pool {
    const struct json *settings;
};

struct volumes {
    struct pool *pools; // the second is for items with `other_pool`
    const struct json *settings, *audit;
    struct pruning_answer answer;
    struct kept_item *kept;
    size_t count;
    struct fake_item items[];
};

int fake_error_code(const char *name)
{
    static const struct {
        const char *name;
        int code;
    } codes[] = {{"EIO", -EIO},
                 {"ENOMEDIUM", -ENOMEDIUM},
                 {"ENOSPC", -ENOSPC},
                 {"EINVAL", -EINVAL},
                 {"ECANCELED", -ECANCELED}};
    for (size_t i = 0; i < ARRAY_LEN(codes); i++)
        if (str_eq(codes[i].name, name))
            return codes[i].code;
    fail_msg("unknown error code %s", name);
    return 0;
}

static int64_t quantity_of(const struct json *fields, const char *name)
{
    const struct json *value = json_member(fields, name);
    int64_t quantity = 0;
    if (value)
        assert_true(quantity_parse(value->text, &quantity));
    return quantity;
}

static struct record record_of(enum item_kind kind, const struct json *fields)
{
    struct record record = {
        .kind = kind,
        .id = json_get_string(fields, "id"),
        .type = backend_find_type(json_get_bool(fields, "image") ? "image" : "directory", false),
        .block = json_get_bool(fields, "block"),
        .bytes = quantity_of(fields, "bytes"),
        .sequence = quantity_of(fields, "sequence"),
        .owner = {json_get_string(fields, "namespace"), json_get_string(fields, "owner"),
                  json_get_string(fields, "owner_uid")},
        .pv_uid = json_get_string(fields, "pv_uid"),
        .description = json_get_string(fields, "description"),
        .namespace_uid = json_get_string(fields, "namespace_uid"),
        .source_id = json_get_string(fields, "source"),
        .group_id = json_get_string(fields, "group"),
        .group_size = quantity_of(fields, "group_size"),
        .disposable = json_get_bool(fields, "disposable"),
        .provisional = json_get_bool(fields, "provisional"),
        .released = json_get_bool(fields, "released"),
        .retained = json_get_bool(fields, "retained"),
        .ephemeral = json_get_bool(fields, "ephemeral")};
    assert_true(time_parse(json_get_string(fields, "created"), &record.created_ns));
    return record;
}

const struct volumes *fake_store_new(struct arena *arena, const struct json *entries)
{
    struct volumes *store =
        arena_alloc(arena, sizeof *store + entries->length * sizeof *store->items);
    store->settings = json_member(entries, "store");
    store->pools = arena_alloc(arena, 2 * sizeof *store->pools);
    store->pools[0].settings = store->pools[1].settings = store->settings;
    const struct json *audit = store->audit = json_member(entries, "audit");
    store->answer = (struct pruning_answer){
        .freed_bytes = json_get_int(audit, "freed", 0),
        .needed_bytes = json_get_int(audit, "needed", 0),
        .overdraft_bytes = json_get_int(audit, "overdraft", 0),
        .spare_bytes = json_get_int(audit, "spare", 0),
        .measured_ms = FAKE_STEADY_MS + json_get_int(audit, "measured_ms", 0),
        .settled_ms = FAKE_STEADY_MS + json_get_int(audit, "settled_ms", 0)};
    JSON_FOREACH (entry, entries) {
        bool is_volume = str_after(entry->key, "volume");
        if (is_volume || str_after(entry->key, "stored_"))
            store->items[store->count++] = (struct fake_item){
                record_of(is_volume ? ITEM_VOLUME : ITEM_SNAPSHOT, entry), entry};
    }
    const struct json *kept = json_member(entries, "kept_volume");
    if (kept) {
        store->kept = ARENA_NEW(arena, struct kept_item);
        store->kept->record = ARENA_NEW(arena, struct record);
        *store->kept->record = record_of(ITEM_VOLUME, kept);
        store->kept->keep_ms = 60 * 60 * 1000;
    }
    return store;
}

static const struct fake_item *find_item(const struct volumes *store, enum item_kind kind,
                                         const char *id)
{
    for (const struct fake_item *item = store->items; item < store->items + store->count; item++)
        if (item->record.kind == kind && str_eq(item->record.id, id))
            return item;
    return NULL;
}

static bool item_is(const struct fake_item *item, const char *flag)
{
    return item && json_get_bool(item->fields, flag);
}

static bool has_record(const struct fake_item *item)
{
    return item && !item_is(item, "unreadable") && !item_is(item, "away") &&
           !item_is(item, "in_making");
}

const struct record *__wrap_volumes_find(const struct volumes *store, enum item_kind kind,
                                         const char *id)
{
    const struct fake_item *item = find_item(store, kind, id);
    return has_record(item) ? &item->record : NULL;
}

const struct record *__wrap_volumes_next(const struct volumes *store, enum item_kind kind,
                                         size_t *cursor)
{
    while (*cursor < store->count) {
        const struct fake_item *item = &store->items[(*cursor)++];
        if (item->record.kind == kind && has_record(item))
            return &item->record;
    }
    return NULL;
}

// In the order of the world's entries.
const struct record **__wrap_volumes_select(const struct volumes *store, enum item_kind kind,
                                            bool (*keep)(const void *context,
                                                         const struct record *record),
                                            const void *context, struct arena *arena)
{
    const struct record **selected = arena_alloc(arena, (store->count + 1) * sizeof *selected);
    const struct record **end = selected, *record;
    for (size_t cursor = 0; (record = __wrap_volumes_next(store, kind, &cursor));)
        if (keep(context, record))
            *end++ = record;
    return selected;
}

const struct kept_item *__wrap_volumes_kept_predecessor(const struct volumes *store,
                                                        const char *namespace_uid,
                                                        const char *claim_name)
{
    const struct record *record = store->kept ? store->kept->record : NULL;
    return record && namespace_uid && str_eq(record->namespace_uid, namespace_uid) &&
                   str_eq(record->owner.name, claim_name)
               ? store->kept
               : NULL;
}

// A group's id finds its members.
bool __wrap_volumes_is_away(const struct volumes *store, enum item_kind kind, const char *id)
{
    for (const struct fake_item *item = store->items; id && item < store->items + store->count;
         item++)
        if (item->record.kind == kind && item_is(item, "away") &&
            (str_eq(item->record.id, id) || str_eq(item->record.group_id, id)))
            return true;
    return false;
}

const struct pool *__wrap_volumes_unlisted_pool(const struct volumes *store)
{
    static const struct pool unlisted;
    return json_get_bool(store->settings, "roster_damaged") ? &unlisted : NULL;
}

static const char *claim_of(struct arena *arena, const struct fake_item *item)
{
    const struct record_owner *owner = &item->record.owner;
    return item->record.kind == ITEM_VOLUME && item_is(item, "away")
               ? str_join(arena, owner->namespace, "/", owner->name, NULL)
               : NULL;
}

const char *__wrap_volumes_absent_claim(const struct volumes *store, const char *claim_key,
                                        const char **ret_pool_name)
{
    auto_arena struct arena arena = {0};
    *ret_pool_name = "big";
    for (const struct fake_item *item = store->items; item < store->items + store->count; item++)
        if (str_eq(claim_of(&arena, item), claim_key))
            return item->record.id;
    return NULL;
}

const char **__wrap_volumes_absent_claims(const struct volumes *store, struct arena *arena)
{
    const char **keys = arena_alloc(arena, (store->count + 1) * sizeof *keys), **end = keys;
    for (const struct fake_item *item = store->items; item < store->items + store->count; item++)
        if ((*end = claim_of(arena, item)))
            end++;
    return keys;
}

struct pool *__wrap_volumes_pool_of(const struct volumes *store, const struct record *record)
{
    return record ? &store->pools[item_is(find_item(store, record->kind, record->id), "other_pool")]
                  : NULL;
}

struct pool *__wrap_volumes_pool_for(const struct volumes *store, const struct json *parameters)
{
    return json_get_bool(store->settings, "lacks_pool") ? NULL : store->pools;
}

int64_t __wrap_volume_room_to_grow(const struct volumes *store, const struct record *volume)
{
    return quantity_of(store->settings, "largest");
}

bool __wrap_volumes_is_unreadable(const struct volumes *store, enum item_kind kind, const char *id)
{
    return item_is(find_item(store, kind, id), "unreadable") ||
           __wrap_volumes_is_away(store, kind, id);
}

bool __wrap_volumes_busy(const struct volumes *store, enum item_kind kind, const char *id)
{
    return item_is(find_item(store, kind, id), "in_making");
}

enum fault __wrap_health_fault(const struct volumes *store, const struct record *record)
{
    return item_is(find_item(store, record->kind, record->id), "faulty") ? FAULT_DATA_MISSING
                                                                         : FAULT_NONE;
}

bool __wrap_health_is_fresh(const struct volumes *store, const struct record *volume)
{
    return item_is(find_item(store, ITEM_VOLUME, volume->id), "checked");
}

int __wrap_volume_check(const struct volumes *store, const struct volume_spec *spec,
                        struct err *err)
{
    const char *refusal = json_get_string(store->settings, "refusal");
    return refusal ? err_set(err, fake_error_code(refusal), "refused with %s", refusal) : 0;
}

int64_t __wrap_volumes_largest(const struct volumes *store, const struct json *parameters)
{
    return quantity_of(store->settings, "largest");
}

struct volumes_space __wrap_pool_space(const struct pool *pool)
{
    return (struct volumes_space){.spare_bytes = json_get_int(pool->settings, "spare", 0)};
}

bool __wrap_pool_space_is_fresh(const struct pool *pool)
{
    return !pool || !json_get_bool(pool->settings, "space_is_old");
}

const char *__wrap_volumes_why_size_unenforced(const struct volumes *store,
                                               const struct record *volume)
{
    return json_get_string(store->settings, "size_unenforced");
}

bool __wrap_pool_shares_blocks(const struct pool *pool)
{
    return json_get_bool(pool->settings, "shares_blocks");
}

bool __wrap_pool_is_sweeping(const struct pool *pool)
{
    return json_get_bool(pool->settings, "sweeping");
}

bool __wrap_pool_is_taking_space(const struct pool *pool)
{
    return json_get_bool(pool->settings, "taking_space");
}

bool __wrap_pool_audit_is_due(const struct pool *pool)
{
    return json_get_bool(pool->settings, "audit_due");
}

const struct pruning_answer *__wrap_volumes_pruning_answer(const struct volumes *store,
                                                           const struct pruning_question *question)
{
    return store->audit ? &store->answer : NULL;
}
