#include "kube/object.h"

#include "base/str.h"
#include "codec/quantity.h"
#include "codec/times.h"
#include "kube/name.h"

#define COMMON_FIELD(member, field_type, field_path)                                               \
    {                                                                                              \
        .offset = offsetof(struct kube_object, member), .type = (field_type), .path = (field_path) \
    }

static const struct kube_field common_fields[] = {
    COMMON_FIELD(namespace, KUBE_STRING, "metadata.namespace"),
    COMMON_FIELD(uid, KUBE_STRING, "metadata.uid"),
    COMMON_FIELD(finalizers, KUBE_STRINGS, "metadata.finalizers"),
    COMMON_FIELD(created_ns, KUBE_TIME, "metadata.creationTimestamp"),
    COMMON_FIELD(terminating, KUBE_PRESENT, "metadata.deletionTimestamp"),
};

// Lays values out behind the struct. It runs twice: without memory to measure, then to write.
struct packer {
    char *memory;
    size_t used;
};

static void *reserve(struct packer *packer, size_t size)
{
    packer->used += size;
    return packer->memory ? packer->memory + packer->used - size : NULL;
}

static const char *pack_text(struct packer *packer, const char *text)
{
    if (!text)
        return NULL;
    size_t size = strlen(text) + 1;
    char *copy = reserve(packer, size);
    return copy ? memcpy(copy, text, size) : NULL;
}

static const char **pack_strings(struct packer *packer, const struct json *array)
{
    if (!json_is(array, JSON_ARRAY))
        return NULL;
    reserve(packer, -packer->used % sizeof(char *));
    const char **vector = reserve(packer, (array->length + 1) * sizeof *vector);
    size_t count = 0;
    JSON_FOREACH (element, array) {
        const char *text = pack_text(packer, json_string(element));
        if (vector && text)
            vector[count++] = text;
    }
    return vector;
}

static const char *pack_json(struct packer *packer, const struct json *value)
{
    auto_buf struct buf text = {0};
    json_write(&text, value);
    return pack_text(packer, buf_text(&text));
}

// NULL if it is absent or null.
static const struct json *value_of(struct arena *arena, const struct kube_field *field,
                                   const struct json *source)
{
    const struct json *value = json_get(source, field->path);
    if (field->member)
        value = json_member(value, field->member);
    if (value && field->select)
        value = field->select(value);
    if (value && field->derive)
        value = field->derive(arena, value);
    return json_is(value, JSON_NULL) ? NULL : value;
}

static void pack_field(struct packer *packer, void *object, const struct kube_field *field,
                       const struct json *value)
{
    void *slot = (char *)object + field->offset;
    int64_t number;
    switch (field->type) {
    case KUBE_STRING:
        *(const char **)slot = pack_text(packer, json_string(value));
        break;
    case KUBE_STRINGS:
        *(const char ***)slot = pack_strings(packer, value);
        break;
    case KUBE_JSON:
        *(const char **)slot = pack_json(packer, value);
        break;
    case KUBE_BOOL:
        *(bool *)slot = str_eq(value->text, "true");
        break;
    case KUBE_PRESENT:
        *(bool *)slot = true;
        break;
    case KUBE_INT:
        *(int64_t *)slot = json_get_int(value, "", 0);
        break;
    case KUBE_QUANTITY:
        *(int64_t *)slot = value->text && quantity_parse(value->text, &number) ? number : 0;
        break;
    case KUBE_TIME:
        *(int64_t *)slot = value->text && time_parse(value->text, &number) ? number : 0;
        break;
    }
}

static size_t field_count(const struct kube_kind *kind)
{
    return ARRAY_LEN(common_fields) + kind->field_count;
}

static const struct kube_field *field_at(const struct kube_kind *kind, size_t index)
{
    return index < ARRAY_LEN(common_fields) ? &common_fields[index]
                                            : &kind->fields[index - ARRAY_LEN(common_fields)];
}

// What an object is packed from.
struct object_values {
    const struct kube_kind *kind;
    const char *key, *resource_version;
    const struct json **values; // for each field
};

static void pack_object(struct packer *packer, struct kube_object *object,
                        const struct object_values *from)
{
    object->key = pack_text(packer, from->key);
    object->resource_version = pack_text(packer, from->resource_version);
    for (size_t i = 0; i < field_count(from->kind); i++)
        if (from->values[i])
            pack_field(packer, object, field_at(from->kind, i), from->values[i]);
}

struct kube_object *kube_object_decode(const struct kube_kind *kind, const struct json *source)
{
    static const char *const no_finalizers[] = {NULL};
    const char *name = json_get_string(source, "metadata.name");
    if (str_empty(name))
        return NULL;
    auto_arena struct arena arena = {0};
    struct object_values from = {
        .kind = kind,
        .key = kube_key(&arena, json_get_string(source, "metadata.namespace"), name),
        .resource_version = json_get_string(source, "metadata.resourceVersion"),
        .values = arena_alloc(&arena, field_count(kind) * sizeof(struct json *))};
    for (size_t i = 0; i < field_count(kind); i++)
        from.values[i] = value_of(&arena, field_at(kind, i), source);

    struct packer packer = {.used = kind->size};
    pack_object(&packer, arena_alloc(&arena, kind->size), &from);
    struct kube_object *object = xzalloc(packer.used);
    packer = (struct packer){.memory = (char *)object, .used = kind->size};
    pack_object(&packer, object, &from);

    object->name = object->key + strlen(from.key) - strlen(name);
    if (!object->finalizers)
        object->finalizers = no_finalizers;
    return object;
}

static bool texts_equal(const char *a, const char *b)
{
    return !a == !b && str_eq(a, b);
}

static bool vectors_equal(const char *const *a, const char *const *b)
{
    if (!a || !b)
        return a == b;
    while (*a && *b && str_eq(*a, *b))
        a++, b++;
    return !*a && !*b;
}

static bool field_equal(const struct kube_field *field, const void *object_a, const void *object_b)
{
    const void *a = (const char *)object_a + field->offset;
    const void *b = (const char *)object_b + field->offset;
    switch (field->type) {
    case KUBE_STRING:
    case KUBE_JSON:
        return texts_equal(*(const char *const *)a, *(const char *const *)b);
    case KUBE_STRINGS:
        return vectors_equal(*(const char *const *const *)a, *(const char *const *const *)b);
    case KUBE_BOOL:
    case KUBE_PRESENT:
        return *(const bool *)a == *(const bool *)b;
    default:
        return *(const int64_t *)a == *(const int64_t *)b;
    }
}

bool kube_object_equal(const struct kube_kind *kind, const struct kube_object *a,
                       const struct kube_object *b)
{
    bool equal = str_eq(a->key, b->key);
    for (size_t i = 0; equal && i < field_count(kind); i++)
        equal = field_equal(field_at(kind, i), a, b);
    return equal;
}

uint64_t kube_version_of(const struct json *source)
{
    return strtoull(str_or(json_get_string(source, "metadata.resourceVersion"), "0"), NULL, 10);
}
