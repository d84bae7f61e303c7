// configMapGenerator and secretGenerator, and the hashes in their names. A slip in a file can turn
// a secret into a key or a path, so messages give places and quote neither.
#include <ctype.h>

#include "apply/kustomize/steps.h"
#include "codec/base64.h"
#include "crypto/sha256.h"

enum { BASE64_LINE = 70, LONGEST_ENV_LINE = 65535, HASH_DIGITS = 10 };

struct generator {
    struct build *build;
    struct json *object;
    bool secret;
};

static struct json *encode(struct build *build, const char *bytes, size_t size)
{
    size_t length = (size + 2) / 3 * 4, used = 0;
    char *text = build_alloc(build, length + length / BASE64_LINE + 2);
    struct buf digits = {0};
    base64_encode(bytes, size, &digits);
    for (size_t i = 0; i < length; i++) {
        text[used++] = digits.data[i];
        if (length >= BASE64_LINE && ((i + 1) % BASE64_LINE == 0 || i + 1 == length))
            text[used++] = '\n';
    }
    buf_free(&digits);
    return value_new_bytes(build, text, used);
}

static bool is_valid_key(const char *key, size_t length, bool strictly)
{
    for (size_t i = 0; i < length; i++)
        if (!key[i] || (unsigned char)key[i] > 127 ||
            (strictly && !isalnum(key[i]) && !strchr("-._", key[i])))
            return false;
    return length > 0;
}

static void add_pair(const struct generator *generator, const char *key, size_t key_length,
                     const char *bytes, size_t size)
{
    struct build *build = generator->build;
    // The API server would quote a Secret's bad key in its answer.
    if (!is_valid_key(key, key_length, generator->secret))
        build_refuse(build, "expected KEY=VALUE, with a key of letters, digits, -, _ and .");
    key = build_copy_text(build, key, key_length);
    value_check_key(build, key);
    struct json *object = generator->object;
    if (value_member(build, json_member(object, "data"), key) ||
        value_member(build, json_member(object, "binaryData"), key))
        build_refuse(build, "the generator has this key already; remove one");
    bool binary = !generator->secret && !json_is_utf8(bytes, size);
    value_put(build, value_mapping(build, object, binary ? "binaryData" : "data"), key,
              binary || generator->secret
                  ? encode(build, bytes, size)
                  : value_new_bytes(build, build_copy_text(build, bytes, size), size));
}

static void add_env_file(const struct generator *generator, const struct json *entry)
{
    struct build *build = generator->build;
    build_enter(build, entry);
    struct place outer = build->place;
    build->place.file = build_read_within(build, entry->text, generator->secret);
    build->place.line = 0;
    build_doubt_empty_file(build);
    build->usage->bytes += build->buffer.length;
    const char *at = build->buffer.data, *file_end = at + build->buffer.length;
    at = str_after(at, "\xef\xbb\xbf") ?: at;
    for (const char *next; at < file_end; at = next) {
        const char *end = memchr(at, '\n', (size_t)(file_end - at)) ?: file_end;
        next = end + 1;
        build->place.line++;
        if (end - at > LONGEST_ENV_LINE || !json_is_utf8(at, (size_t)(end - at)))
            build_refuse(build, end - at > LONGEST_ENV_LINE
                                    ? "the line is longer than 64 KiB; use `files` for it"
                                    : "save the file as UTF-8 text");
        end -= end > at && end[-1] == '\r';
        if (memchr(at, '\r', (size_t)(end - at)))
            build_remark(build, "a CR by itself ends no line; save the file with LF or CRLF");
        while (at < end && isspace((unsigned char)*at))
            at++;
        const char *equals = memchr(at, '=', (size_t)(end - at)) ?: end;
        const char *value = equals + (equals < end);
        if (at < equals && *at != '#')
            add_pair(generator, at, (size_t)(equals - at), value, (size_t)(end - value));
    }
    build->place = outer;
}

static void add_literal(const struct generator *generator, const struct json *entry)
{
    build_enter(generator->build, entry);
    const char *equals = strchr(entry->text, '='), *value = equals ? equals + 1 : "";
    size_t length = strlen(value);
    size_t quoted = length >= 2 && strchr("\"'", *value) && value[length - 1] == *value;
    add_pair(generator, entry->text, equals ? (size_t)(equals - entry->text) : 0, value + quoted,
             length - 2 * quoted);
}

static void add_file(const struct generator *generator, const struct json *entry)
{
    struct build *build = generator->build;
    build_enter(build, entry);
    const char *equals = strchr(entry->text, '='), *slash = strrchr(entry->text, '/');
    const char *key = equals || !slash ? entry->text : slash + 1;
    if (equals && strchr(equals + 1, '='))
        build_refuse(build, "expected PATH or KEY=PATH");
    build_read_within(build, equals ? equals + 1 : entry->text, generator->secret);
    build->usage->bytes += build->buffer.length;
    add_pair(generator, key, strcspn(key, "="), build->buffer.data, build->buffer.length);
}

// Adds the pairs that `field` of the object lacks.
static void inherit(struct build *build, struct json *object, const char *field,
                    const struct json *pairs, bool null_is_empty)
{
    if (json_is(pairs, JSON_OBJECT))
        JSON_FOREACH (pair, pairs) {
            struct json *mapping = value_mapping(build, object, field);
            bool empty = !value_is_scalar(pair) || (null_is_empty && pair->type == JSON_NULL);
            if (!value_member(build, mapping, pair->key))
                value_put(build, mapping, pair->key,
                          value_new_bytes(build, empty ? "" : value_text(pair),
                                          empty ? 0 : pair->length));
        }
}

static const char *const text_maps[] = {"labels", "annotations"};

static struct resource *generate(struct build *build, const struct json *entry,
                                 const struct json *defaults, bool secret)
{
    struct json *object = value_new(build, JSON_OBJECT);
    struct generator generator = {build, object, secret};
    object->line = entry->line;
    value_set_text(build, object, "apiVersion", "v1");
    value_set_text(build, object, "kind", secret ? "Secret" : "ConfigMap");
    struct json *metadata = value_mapping(build, object, "metadata");
    const char *name = value_text_of(build, entry, "name");
    const char *namespace = value_text_of(build, entry, "namespace");
    if (!*name)
        build_refuse(build, "a generator needs a name");
    value_set_text(build, metadata, "name", name);
    if (*namespace)
        value_set_text(build, metadata, "namespace", namespace);
    if (secret) {
        value_set_text(build, object, "type",
                       str_or(value_text_of(build, entry, "type"), "Opaque"));
        value_mapping(build, object, "data");
    }
    JSON_FOREACH (file, json_member(entry, "envs"))
        add_env_file(&generator, file);
    if (*value_text_of(build, entry, "env"))
        add_env_file(&generator, json_member(entry, "env"));
    JSON_FOREACH (literal, json_member(entry, "literals"))
        add_literal(&generator, literal);
    JSON_FOREACH (file, json_member(entry, "files"))
        add_file(&generator, file);
    build_enter(build, entry);

    struct resource *resource = resource_new(build, object, build->place.file);
    resource->needs_hash = true;
    const struct json *const layers[] = {json_member(entry, "options"), defaults};
    for (size_t i = 0; i < ARRAY_LEN(layers); i++) {
        for (size_t j = 0; j < ARRAY_LEN(text_maps); j++)
            inherit(build, metadata, text_maps[j], json_member(layers[i], text_maps[j]), true);
        if (json_get_bool(layers[i], "immutable"))
            value_put(build, object, "immutable", json_build(&build->plan->arena, "true"));
        resource->needs_hash &= !json_get_bool(layers[i], "disableNameSuffixHash");
    }
    resource_mark_history(build, resource);
    return resource;
}

// The old object gives its name, its history, its labels and annotations, and with `merging` its
// data. All else of it is lost.
static void supersede(struct build *build, struct resource *old, const struct resource *fresh,
                      bool merging)
{
    static const char *const data_maps[] = {"data", "binaryData"};
    for (size_t i = 0; i < 2; i++) {
        inherit(build, resource_metadata(build, fresh), text_maps[i],
                value_member(build, resource_metadata(build, old), text_maps[i]), false);
        if (!merging)
            continue;
        inherit(build, fresh->json, data_maps[i], value_member(build, old->json, data_maps[i]),
                true);
        if (!json_first(json_member(fresh->json, data_maps[i])))
            value_put(build, fresh->json, data_maps[i], NULL);
    }
    old->json = fresh->json;
    old->file = fresh->file;
    old->needs_hash &= fresh->needs_hash;
    resource_set_name(build, old, &old->id);
}

void generators_run(struct build *build, const struct json *kustomization, struct list *resources)
{
    for (int secret = 0; secret < 2; secret++)
        JSON_FOREACH (
            entry, json_member(kustomization, secret ? "secretGenerator" : "configMapGenerator")) {
            build_enter(build, entry);
            struct resource *fresh =
                generate(build, entry, json_member(kustomization, "generatorOptions"), secret);
            struct resource *old = resources_find(build, resources, fresh);
            const char *behavior = value_text_of(build, entry, "behavior");
            if (words_contain("merge replace", behavior) != (old != NULL))
                build_refuse(build, old ? "it exists already; set `behavior` to merge or replace"
                                        : "there is none to merge with or replace; check its name "
                                          "and namespace");
            if (old)
                supersede(build, old, fresh, *behavior == 'm');
            else
                list_append(resources, &fresh->link);
            build->usage->objects += !old;
            build_check_usage(build);
        }
}

// As Go writes a string in JSON.
static void write_string(struct buf *out, const char *text, size_t length)
{
    static const char escaped[] = "\"\\\b\f\n\r\t";
    buf_add_char(out, '"');
    for (size_t i = 0; i < length; i++) {
        unsigned char c = (unsigned char)text[i];
        const char *special = c ? strchr(escaped, c) : NULL;
        if (special) {
            buf_add_char(out, '\\');
            buf_add_char(out, "\"\\bfnrt"[special - escaped]);
        } else if (c < ' ' || strchr("<>&", c)) {
            buf_printf(out, "\\u%04x", c);
        } else if (c == 0xe2 && text[i + 1] == '\x80' && (text[i + 2] & 0xfe) == 0xa8) {
            buf_printf(out, "\\u202%d", 8 + (text[i += 2] & 1));
        } else {
            buf_add_char(out, (char)c);
        }
    }
    buf_add_char(out, '"');
}

// Writes `"field":VALUE,`. An optional field counts only if it is a mapping.
static void write_field(struct build *build, const struct json *object, const char *field,
                        bool optional)
{
    struct buf *out = &build->buffer;
    struct json *value = value_member(build, object, field);
    if (optional && !json_is(value, JSON_OBJECT))
        return;
    buf_printf(out, "\"%s\":", field);
    if (json_is(value, JSON_OBJECT)) {
        value_settle(build, value, SETTLE_AS_JSON);
        value_sort(build, value);
        buf_add_char(out, '{');
        JSON_FOREACH (member, value) {
            write_string(out, member->key, strlen(member->key));
            buf_add_char(out, ':');
            if (member->type == JSON_STRING)
                write_string(out, member->text, member->length);
            else
                buf_add_text(out, value_text(member));
            buf_add_char(out, member->next ? ',' : '}');
        }
        buf_add_text(out, value->first ? "" : "}");
    } else {
        write_string(out, value_text(value), strlen(value_text(value)));
    }
    buf_add_char(out, ',');
}

static const char *hashed_name(struct build *build, const struct resource *resource)
{
    struct buf *out = &build->buffer;
    bool secret = str_eq(resource->id.kind, "Secret");
    if (!secret && !str_eq(resource->id.kind, "ConfigMap"))
        build_refuse(build, "a generated object of a changed kind needs disableNameSuffixHash");
    buf_free(out);
    buf_add_char(out, '{');
    if (!secret)
        write_field(build, resource->json, "binaryData", true);
    write_field(build, resource->json, "data", false);
    buf_printf(out, "\"kind\":\"%s\",\"name\":\"\",", resource->id.kind); // always empty
    if (secret) {
        write_field(build, resource->json, "stringData", true);
        write_field(build, resource->json, "type", false);
    }
    out->data[out->length - 1] = '}';
    struct digest digest = sha256_of(out->data, out->length);
    char suffix[HASH_DIGITS + 1] = "";
    for (size_t i = 0; i < HASH_DIGITS; i++) // no vowels, nor digits that look like them
        suffix[i] = "gh2k456789mbcdtf"[digest.bytes[i / 2] >> (i % 2 ? 0 : 4) & 15];
    return build_printf(build, "%s-%s", resource->id.name, suffix);
}

void generators_add_hashes(struct build *build, struct list *resources)
{
    LIST_FOREACH (struct resource, resource, resources) {
        if (!resource->needs_hash)
            continue;
        build->subject = resource;
        struct identity id = resource->id;
        id.name = hashed_name(build, resource);
        resource_remember(build, resource);
        resource_set_name(build, resource, &id);
    }
}
