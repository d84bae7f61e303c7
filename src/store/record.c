#include "store/record.h"

#include <string.h>

static const size_t string_offsets[] = {
    offsetof(struct record, id),           offsetof(struct record, fs_type),
    offsetof(struct record, source_id),    offsetof(struct record, pv_uid),
    offsetof(struct record, owner.name),   offsetof(struct record, owner.namespace),
    offsetof(struct record, owner.uid),    offsetof(struct record, owner.class_name),
    offsetof(struct record, description),  offsetof(struct record, namespace_uid),
    offsetof(struct record, keep_deleted), offsetof(struct record, group_id),
    offsetof(struct record, group_name),   offsetof(struct record, origin_id),
};

static const char **string_at(struct record *record, size_t index)
{
    return (const char **)((char *)record + string_offsets[index]);
}

const char *item_kind_name(enum item_kind kind)
{
    return kind == ITEM_SNAPSHOT ? "snapshot" : "volume";
}

int64_t record_most_bytes(const struct record *record)
{
    return record->expanding_to_bytes > record->bytes ? record->expanding_to_bytes : record->bytes;
}

// An older release grows an image without a change to `image_bytes`.
int64_t record_stored_bytes(const struct record *record)
{
    int64_t bytes = record_most_bytes(record);
    return record->image_bytes > bytes ? record->image_bytes : bytes;
}

int64_t record_sequence(const struct record *record)
{
    return record->sequence ? record->sequence : record->assumed_sequence;
}

int record_compare_age(const struct record *a, const struct record *b)
{
    int64_t of_a = record_sequence(a), of_b = record_sequence(b);
    if (of_a == of_b) {
        of_a = a->created_ns;
        of_b = b->created_ns;
    }
    return of_a != of_b ? (of_a > of_b) - (of_a < of_b) : strcmp(a->id, b->id);
}

struct record *record_duplicate(const struct record *record)
{
    struct record shallow = *record;
    size_t size = sizeof shallow;
    for (size_t i = 0; i < ARRAY_LEN(string_offsets); i++)
        if (*string_at(&shallow, i))
            size += strlen(*string_at(&shallow, i)) + 1;

    struct record *copy = xmalloc(size);
    *copy = shallow;
    char *next = (char *)(copy + 1);
    for (size_t i = 0; i < ARRAY_LEN(string_offsets); i++) {
        const char *text = *string_at(copy, i);
        if (text) {
            *string_at(copy, i) = next;
            next = stpcpy(next, text) + 1;
        }
    }
    return copy;
}

struct record record_copy(struct arena *arena, const struct record *record)
{
    struct record copy = *record;
    for (size_t i = 0; i < ARRAY_LEN(string_offsets); i++)
        *string_at(&copy, i) = arena_strdup(arena, *string_at(&copy, i));
    return copy;
}

struct record_owner record_owner_copy(struct arena *arena, const struct record_owner *owner)
{
    return record_copy(arena, &(struct record){.owner = *owner}).owner;
}

const char **records_ids(struct arena *arena, const struct record *const *records)
{
    size_t count = 0;
    while (records[count])
        count++;
    const char **ids = arena_alloc(arena, (count + 1) * sizeof *ids);
    for (size_t i = 0; i < count; i++)
        ids[i] = records[i]->id;
    return ids;
}

const char *record_origin(const struct record *record)
{
    return record->origin_id ? record->origin_id : record->source_id;
}
