#include "store/record_file.h"

#include "base/file.h"
#include "base/str.h"
#include "store/access_modes.h"

enum { RECORD_VERSION = 1, LARGEST_DOCUMENT = 256 * 1024 };

enum field_type { FIELD_STRING, FIELD_INTEGER, FIELD_FLAG };

// The members that map straight to a field. Each is left out while it is empty, 0 or false.
static const struct field {
    const char *key;
    enum field_type type;
    size_t offset;
} fields[] = {
    {"bytes", FIELD_INTEGER, offsetof(struct record, bytes)},
    {"block", FIELD_FLAG, offsetof(struct record, block)},
    {"fsType", FIELD_STRING, offsetof(struct record, fs_type)},
    {"createdNs", FIELD_INTEGER, offsetof(struct record, created_ns)},
    {"sequence", FIELD_INTEGER, offsetof(struct record, sequence)},
    {"sourceId", FIELD_STRING, offsetof(struct record, source_id)},
    {"originId", FIELD_STRING, offsetof(struct record, origin_id)},
    {"ownerNamespace", FIELD_STRING, offsetof(struct record, owner.namespace)},
    {"ownerName", FIELD_STRING, offsetof(struct record, owner.name)},
    {"ownerUid", FIELD_STRING, offsetof(struct record, owner.uid)},
    {"className", FIELD_STRING, offsetof(struct record, owner.class_name)},
    {"pvUid", FIELD_STRING, offsetof(struct record, pv_uid)},
    {"description", FIELD_STRING, offsetof(struct record, description)},
    {"namespaceUid", FIELD_STRING, offsetof(struct record, namespace_uid)},
    {"keepDeleted", FIELD_STRING, offsetof(struct record, keep_deleted)},
    {"groupId", FIELD_STRING, offsetof(struct record, group_id)},
    {"groupName", FIELD_STRING, offsetof(struct record, group_name)},
    {"groupSize", FIELD_INTEGER, offsetof(struct record, group_size)},
    {"exchangeId", FIELD_INTEGER, offsetof(struct record, exchange_id)},
    {"disposable", FIELD_FLAG, offsetof(struct record, disposable)},
    {"provisional", FIELD_FLAG, offsetof(struct record, provisional)},
    {"released", FIELD_FLAG, offsetof(struct record, released)},
    {"retained", FIELD_FLAG, offsetof(struct record, retained)},
    {"ephemeral", FIELD_FLAG, offsetof(struct record, ephemeral)},
    {"expandingToBytes", FIELD_INTEGER, offsetof(struct record, expanding_to_bytes)},
    {"imageBytes", FIELD_INTEGER, offsetof(struct record, image_bytes)},
    {"filesystemBytes", FIELD_INTEGER, offsetof(struct record, filesystem_bytes)},
    {"sharedBytes", FIELD_INTEGER, offsetof(struct record, shared_bytes)},
    {"availableBytes", FIELD_INTEGER, offsetof(struct record, available_bytes)},
    {"limited", FIELD_FLAG, offsetof(struct record, limited)},
};

static int invalid(struct err *err, const char *key)
{
    return err_set(err, -EUCLEAN, "%s has no valid \"%s\"", RECORD_FILE, key);
}

static bool decode_field(const struct json *value, enum field_type type, void *place)
{
    switch (type) {
    case FIELD_STRING:
        return (*(const char **)place = json_string(value)) != NULL;
    case FIELD_INTEGER:
        return (*(int64_t *)place = json_get_int(value, "", -1)) >= 0;
    default:
        *(bool *)place = json_get_bool(value, "");
        return json_is(value, JSON_BOOL);
    }
}

int record_decode(const struct json *document, volume_type_finder *find_type, struct record *ret,
                  struct err *err)
{
    int64_t version = json_get_int(document, "version", 0);
    if (version < 1)
        return invalid(err, "version");
    if (version > RECORD_VERSION)
        return err_set(err, -EUCLEAN, "%s has version %lld, which needs a newer Orlop", RECORD_FILE,
                       (long long)version);

    *ret = (struct record){0};
    for (const struct field *field = fields; field < fields + ARRAY_LEN(fields); field++) {
        const struct json *value = json_member(document, field->key);
        if (value && !decode_field(value, field->type, (char *)ret + field->offset))
            return invalid(err, field->key);
    }
    ret->type = find_type(json_get_string(document, "type"), ret->block);
    if (!ret->type)
        return invalid(err, "type");
    if (ret->bytes == 0)
        return invalid(err, "bytes");
    if (ret->type->has_filesystem && str_empty(ret->fs_type))
        return invalid(err, "fsType");
    if (str_eq(json_get_string(document, "sourceKind"), item_kind_name(ITEM_SNAPSHOT)))
        ret->source_kind = ITEM_SNAPSHOT;
    int64_t project = json_get_int(document, "projectId", 0);
    if (project < 0 || project > UINT32_MAX)
        return invalid(err, "projectId");
    ret->project_id = (uint32_t)project;
    auto_arena struct arena scratch = {0};
    ret->owner.access_modes =
        access_modes_parse(json_get_strings(&scratch, document, "accessModes"));
    return 0;
}

static struct json *encode_string(struct arena *arena, const char *text)
{
    return str_empty(text) ? NULL : json_build(arena, "%s", text);
}

static struct json *encode_integer(struct arena *arena, int64_t number)
{
    return number > 0 ? json_build(arena, "%ld", number) : NULL;
}

static struct json *encode_field(struct arena *arena, enum field_type type, const void *place)
{
    switch (type) {
    case FIELD_STRING:
        return encode_string(arena, *(const char *const *)place);
    case FIELD_INTEGER:
        return encode_integer(arena, *(const int64_t *)place);
    default:
        return *(const bool *)place ? json_build(arena, "true") : NULL;
    }
}

void record_encode(struct arena *arena, const struct record *record, struct json *document)
{
    json_set(document, "version", encode_integer(arena, RECORD_VERSION));
    json_set(document, "type", encode_string(arena, record->type->name));
    for (const struct field *field = fields; field < fields + ARRAY_LEN(fields); field++)
        json_set(document, field->key,
                 encode_field(arena, field->type, (const char *)record + field->offset));
    json_set(document, "sourceKind",
             encode_string(arena, record->source_id ? item_kind_name(record->source_kind) : NULL));
    json_set(document, "projectId", encode_integer(arena, record->project_id));
    unsigned modes = record->owner.access_modes;
    json_set(document, "accessModes",
             modes ? json_new_strings(arena, access_modes_names(arena, modes)) : NULL);
}

int document_read(int dir_fd, const char *name, struct arena *arena, struct json **ret,
                  struct err *err)
{
    auto_buf struct buf text = {0};
    int r = file_read(dir_fd, name, LARGEST_DOCUMENT, &text, err);
    if (r < 0)
        return r;
    if (json_parse(arena, buf_text(&text), text.length, ret, err) < 0)
        return err_set(err, -EUCLEAN, "%s: %s", name, err->msg);
    return json_is(*ret, JSON_OBJECT) ? 0 : err_set(err, -EUCLEAN, "%s holds no object", name);
}

int document_write_new(int dir_fd, const char *name, const struct json *document, struct err *err)
{
    auto_buf struct buf text = {0};
    json_write_pretty(&text, document);
    return file_write_flushed(dir_fd, name, text.data, text.length, err);
}

int document_replace(int dir_fd, const char *name, const struct json *document, struct err *err)
{
    auto_buf struct buf text = {0};
    json_write_pretty(&text, document);
    return file_replace(dir_fd, name, text.data, text.length, err);
}

int record_read(int item_fd, volume_type_finder *find_type, struct arena *arena, struct record *ret,
                struct err *err)
{
    struct json *document;
    int r = document_read(item_fd, RECORD_FILE, arena, &document, err);
    return r < 0 ? r : record_decode(document, find_type, ret, err);
}

int record_replace(int item_fd, const struct record *record, struct err *err)
{
    auto_arena struct arena arena = {0};
    struct json *document;
    int r = document_read(item_fd, RECORD_FILE, &arena, &document, err);
    if (r < 0)
        return r;
    record_encode(&arena, record, document);
    return document_replace(item_fd, RECORD_FILE, document, err);
}
