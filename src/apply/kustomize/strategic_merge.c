// The merge visits all of the object and all of the patch. Where the object has nothing, the patch
// is merged with itself, which removes its nulls and directives.
#include "apply/kustomize/strategic_merge.h"

#include "apply/kustomize/schema.h"

#define DIRECTIVE "$patch"

enum directive { MERGE, REPLACE, DELETE };

// A list while it is merged, when one element may be in several.
struct elements {
    struct json **items;
    size_t count;
};

// An element's merge keys, and its values for them. An absent value is empty.
struct key {
    size_t count;
    const char *names[2], *values[2];
};

static struct json *merge(struct build *build, struct json *old, struct json *patch,
                          struct schema_field field);

static void *borrow(struct build *build, size_t size)
{
    build_count_steps(build, 8 + size / 2);
    return arena_alloc(&build->lists, size);
}

static struct elements elements_of(struct build *build, const struct json *list, size_t room)
{
    room += list ? list->length : 0;
    struct elements elements = {borrow(build, room * sizeof(struct json *)), 0};
    JSON_FOREACH (element, list)
        elements.items[elements.count++] = element;
    return elements;
}

// Makes these the list's elements. One that belongs elsewhere, or comes twice, is copied.
static void store(struct build *build, struct json *list, struct elements elements)
{
    struct elements own = elements_of(build, list, 0);
    list->first = list->last = NULL;
    list->length = 0;
    for (size_t i = 0; i < elements.count; i++) {
        struct json *element = elements.items[i];
        size_t place = 0;
        while (place < own.count && own.items[place] != element)
            place++;
        build_count_steps(build, 1 + place / 4);
        if (!element)
            continue;
        if (place < own.count)
            own.items[place] = NULL;
        else
            element = value_copy(build, element, 0);
        element->next = NULL;
        json_append(list, element);
    }
}

static bool is_void(const struct json *value)
{
    return value_is_absent(value) || (value->type == JSON_OBJECT && !value->first);
}

// Whether the element has the key's fields with its values. With `loosely`, an empty value matches
// any; without, its field is not looked at.
static bool has_key(struct build *build, const struct json *element, const struct key *key,
                    bool loosely)
{
    bool any = false;
    build_count_steps(build, 1);
    for (size_t i = 0; i < key->count; i++) {
        if (!loosely && !*key->values[i])
            continue;
        const struct json *field = value_member(build, element, key->names[i]);
        if (!field || (*key->values[i] && !build_same(build, value_text(field), key->values[i])))
            return false;
        any = true;
    }
    return any;
}

static struct json *find(struct build *build, const struct elements *list, const struct key *key)
{
    for (size_t i = 0; i < list->count; i++)
        if (has_key(build, list->items[i], key, false))
            return list->items[i];
    return NULL;
}

// Puts the element in place of all that have the key, or else at the end. NULL removes them.
static void put(struct build *build, struct elements *list, const struct key *key,
                struct json *element)
{
    size_t count = 0;
    bool found = false;
    for (size_t i = 0; i < list->count; i++) {
        struct json *item = list->items[i];
        bool matches = has_key(build, item, key, true);
        found |= matches;
        if (matches ? element != NULL : !is_void(item))
            list->items[count++] = matches ? element : item;
    }
    if (element && !found)
        list->items[count++] = element;
    list->count = count;
}

static enum directive read_directive(struct build *build, const struct json *directive)
{
    const char *text = value_text(directive);
    if (directive && !words_contain("merge replace delete", text))
        build_refuse(build, DIRECTIVE " must be merge, replace or delete");
    return *text == 'r' ? REPLACE : *text == 'd' ? DELETE : MERGE;
}

// A list's directive is an element that has no other field.
static enum directive take_list_directive(struct build *build, struct json *patch)
{
    JSON_FOREACH (element, patch) {
        const struct json *field = value_member(build, element, DIRECTIVE);
        if (!field)
            continue;
        if (element->length > 1)
            break;
        enum directive directive = read_directive(build, field);
        struct elements rest = elements_of(build, patch, 0);
        put(build, &rest, &(struct key){1, {DIRECTIVE}, {field->text}}, NULL);
        store(build, patch, rest);
        return directive;
    }
    return MERGE;
}

static struct elements merge_scalars(struct build *build, const struct json *const lists[2],
                                     size_t room)
{
    struct elements merged = elements_of(build, NULL, room);
    for (size_t side = 0; side < 2; side++)
        JSON_FOREACH (element, lists[side]) {
            if (!value_is_scalar(element))
                build_refuse(build, "the list %s may hold only text", lists[side]->key);
            size_t i = 0;
            while (i < merged.count &&
                   !build_same(build, value_text(merged.items[i]), value_text(element)))
                i++;
            if (i == merged.count && !value_is_absent(element))
                merged.items[merged.count++] = element;
        }
    return merged;
}

static bool same_values(struct build *build, const struct key *a, const struct key *b, size_t i)
{
    return i >= a->count || build_same(build, a->values[i], b->values[i]);
}

// Two keys that agree in one value, where only one of them has the other, both get that one.
static void complete_keys(struct build *build, struct key *keys, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const struct key first = keys[i];
        for (size_t j = 0; j < count; j++) {
            size_t other = same_values(build, &first, &keys[j], 0);
            if (!same_values(build, &first, &keys[j], !other) ||
                (*first.values[other] && *keys[j].values[other] &&
                 !same_values(build, &first, &keys[j], other)))
                continue;
            keys[j].values[other] = str_or(first.values[other], keys[j].values[other]);
            keys[i] = keys[j];
        }
    }
}

// The different keys in the lists, in order. A second key that no element has is left out.
static size_t collect_keys(struct build *build, const struct json *const lists[2],
                           const struct schema_field *field, struct key *keys)
{
    size_t count = 0;
    bool second_used = false;
    for (size_t side = 0; side < 2; side++)
        JSON_FOREACH (element, lists[side]) {
            if (is_void(element))
                continue;
            struct key key = {field->keys[1] ? 2 : 1, {field->keys[0], field->keys[1]}, {"", ""}};
            for (size_t i = 0; i < key.count; i++)
                key.values[i] = value_text_of(build, element, key.names[i]);
            if (!*key.values[0])
                build_refuse(build,
                             "an element of %s has no %s, by which the list is merged; add it",
                             lists[side]->key, key.names[0]);
            second_used |= *key.values[1] != '\0';
            size_t i = 0;
            while (i < count && !(same_values(build, &key, &keys[i], 0) &&
                                  same_values(build, &key, &keys[i], 1)))
                i++;
            if (i == count)
                keys[count++] = key;
        }
    if (second_used)
        complete_keys(build, keys, count);
    for (size_t i = 0; i < count; i++)
        keys[i].count = 1 + second_used;
    return count;
}

// The patch's elements come first. With two keys in use, only its new ones do.
static struct elements merge_by_key(struct build *build, const struct json *const lists[2],
                                    const struct schema_field *field, size_t room)
{
    struct key *keys = borrow(build, room * sizeof *keys);
    size_t count = collect_keys(build, lists, field, keys);
    struct elements old = elements_of(build, lists[1], 0),
                    changes = elements_of(build, lists[0], 0);
    struct elements merged = elements_of(build, NULL, 2 * room);
    for (const struct key *key = keys; key < keys + count; key++) {
        struct json *element = merge(build, find(build, &old, key),
                                     find(build, lists[0] == lists[1] ? &old : &changes, key),
                                     (struct schema_field){.type = field->type});
        if (is_void(element))
            put(build, &old, key, NULL);
        else
            put(build, &merged, key, element);
    }
    for (size_t i = 0; count && i < old.count; i++) {
        struct key key = *keys;
        if (is_void(old.items[i]))
            continue;
        for (size_t j = 0; j < key.count; j++)
            key.values[j] = value_text_of(build, old.items[i], key.names[j]);
        key.count -= key.count == 2 && !value_member(build, old.items[i], key.names[1]);
        if (keys->count == 2)
            put(build, &merged, &key, NULL);
        put(build, &merged, &key, old.items[i]);
    }
    return merged;
}

static struct json *merge_lists(struct build *build, struct json *old, struct json *patch,
                                const struct schema_field *field)
{
    enum directive directive = old ? take_list_directive(build, patch) : REPLACE;
    old = directive == REPLACE ? patch : old;
    if (directive == DELETE || !old)
        return NULL;
    const struct json *const lists[] = {patch, old};
    size_t room = old->length + (patch ? patch->length : 0);
    store(build, old,
          field->keys[0] ? merge_by_key(build, lists, field, room)
                         : merge_scalars(build, lists, room));
    return old;
}

static void merge_member(struct build *build, struct json *mapping, struct json *old,
                         struct json *patch, char type)
{
    const char *key = (old ? old : patch)->key;
    build_count_steps(build, type ? 100 : 4);
    struct json *merged = merge(build, old, patch, schema_field(type, key));
    if (merged == old)
        return;
    if (merged)
        merged = value_copy(build, merged, 0);
    if (merged && old)
        value_assign(build, old, merged);
    else
        value_put(build, mapping, key, merged);
}

// A built-in kind is known wherever it lies, even inside a custom resource.
static char type_of(struct build *build, const struct json *mapping)
{
    const char *kind = value_text_of(build, mapping, "kind");
    if (!*kind)
        return 0;
    build_count_steps(build, 100);
    return schema_kind(value_text_of(build, mapping, "apiVersion"), kind).type;
}

static struct json *merge_mappings(struct build *build, struct json *old, struct json *patch,
                                   char type)
{
    if (!type)
        type = type_of(build, old) ?: type_of(build, patch);
    const struct json *field = value_member(build, patch, DIRECTIVE);
    enum directive directive = read_directive(build, field);
    if (field)
        value_put(build, patch, DIRECTIVE, NULL);
    if (directive == DELETE)
        return NULL;
    old = !old || directive == REPLACE ? patch : old;
    if (old != patch)
        JSON_FOREACH (member, old)
            if (!value_member(build, patch, member->key))
                merge_member(build, old, member, NULL, type);
    JSON_FOREACH (member, patch)
        merge_member(build, old, old == patch ? member : value_member(build, old, member->key),
                     member, type);
    return old;
}

// Returns `old`, `patch`, or NULL to remove the field.
static struct json *merge(struct build *build, struct json *old, struct json *patch,
                          struct schema_field field)
{
    if (json_is(patch, JSON_NULL))
        return NULL;
    if (value_is_absent(old) && !patch)
        return *value_text(old) ? old : NULL; // "key: null" stays, and "key:" goes
    old = value_is_absent(old) ? NULL : old;
    if (old && patch && old->type != patch->type &&
        !(value_is_scalar(old) && value_is_scalar(patch)))
        build_refuse(build, "%s is of another type in the patch; use a JSON patch to replace it",
                     str_or(patch->key, "an element"));
    struct json *newest = patch ? patch : old;
    if (!newest)
        return NULL;
    if (newest->type == JSON_OBJECT)
        return merge_mappings(build, old, patch, field.type);
    return newest->type == JSON_ARRAY && field.merged ? merge_lists(build, old, patch, &field)
                                                      : newest;
}

bool strategic_merge(struct build *build, struct json *object, struct json *patch)
{
    // Kustomize drops what "$patch: replace" gives for a whole object, and so does this.
    bool kept = merge(build, object, patch, (struct schema_field){0}) != NULL;
    arena_free(&build->lists);
    return kept;
}
