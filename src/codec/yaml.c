// Builds trees from libyaml's events. As in kubectl, a file is first cut at its "---" lines, so a
// bad document spoils no other, and anchors do not reach across documents.
#include "codec/yaml.h"

#include <yaml.h>

#include "base/file.h"
#include "base/map.h"
#include "base/str.h"
#include "codec/yaml_scalar.h"

#define UTF8_BOM "\xef\xbb\xbf"
#define TOO_MANY_VALUES "more than 200000 values or 8 MiB with aliases expanded; split the file"

enum { MAX_PROBLEMS = 20 }; // of one file

struct reader {
    struct arena *arena;
    const char *name;
    bool verbatim;
    size_t nodes, bytes; // of the whole file, so far
    struct err err;

    // The piece being read.
    const char *text;
    size_t length;
    unsigned first_line;
    yaml_parser_t parser;
    yaml_event_t event;
    struct map anchors;
};

static unsigned count_lines(const char *text, size_t length)
{
    unsigned lines = 0;
    for (size_t i = 0; i < length; i++)
        lines += text[i] == '\n';
    return lines;
}

static unsigned event_line(const struct reader *reader)
{
    return reader->first_line + (unsigned)reader->event.start_mark.line;
}

static void set_line(struct json *value, unsigned line)
{
    value->line = (value->line & ~YAML_LINE_MASK) | (line & YAML_LINE_MASK);
}

static struct json *fail(struct reader *reader, int code, const char *problem)
{
    err_format(&reader->err, code, "%s:%u: %s", reader->name, event_line(reader), problem);
    return NULL;
}

static bool advance(struct reader *reader)
{
    yaml_parser_t *parser = &reader->parser;
    yaml_event_delete(&reader->event);
    if (yaml_parser_parse(parser, &reader->event))
        return true;
    if (parser->error == YAML_READER_ERROR) {
        size_t offset = parser->problem_offset;
        unsigned line = count_lines(reader->text, offset < reader->length ? offset : 0);
        err_format(&reader->err, -EINVAL, "%s:%u: %s; save the file as UTF-8 text", reader->name,
                   reader->first_line + line, parser->problem);
        return false;
    }
    const char *context = "";
    if (parser->context)
        context = arena_printf(reader->arena, " %s that starts in line %zu", parser->context,
                               reader->first_line + parser->context_mark.line);
    bool at_tab = parser->problem_mark.index < reader->length &&
                  reader->text[parser->problem_mark.index] == '\t';
    err_format(&reader->err, -EINVAL, "%s:%zu: %s%s%s", reader->name,
               reader->first_line + parser->problem_mark.line,
               str_or(parser->problem, "out of memory"), context,
               at_tab ? "; indent with spaces, not tabs" : "");
    return false;
}

// Counts a tree against the limits, before it is copied or kept.
static bool count_against_limits(struct reader *reader, const struct json *value, int depth)
{
    reader->bytes += (value->text ? value->length : 0) + (value->key ? strlen(value->key) : 0);
    if (++reader->nodes > YAML_MAX_NODES || reader->bytes > 2 * (size_t)YAML_MAX_BYTES)
        return fail(reader, -EFBIG, TOO_MANY_VALUES);
    if (depth >= JSON_MAX_DEPTH && value->type >= JSON_ARRAY)
        return fail(reader, -EINVAL, "nested more than 100 levels deep");
    JSON_FOREACH (child, value)
        if (!count_against_limits(reader, child, depth + 1))
            return false;
    return true;
}

static struct json *read_scalar(struct reader *reader)
{
    const char *text = (const char *)reader->event.data.scalar.value;
    const char *tag = (const char *)reader->event.data.scalar.tag;
    bool typed = tag ? str_eq(tag, YAML_INT_TAG) || str_eq(tag, YAML_FLOAT_TAG) ||
                           str_eq(tag, YAML_BOOL_TAG) || str_eq(tag, YAML_NULL_TAG)
                     : reader->event.data.scalar.style == YAML_PLAIN_SCALAR_STYLE;
    if (str_eq(tag, "tag:yaml.org,2002:binary"))
        return fail(reader, -EINVAL, "the tag !!binary is not supported; write the text itself");
    if (!typed || (reader->verbatim && !tag)) {
        struct json *value = json_new_string(reader->arena, text, reader->event.data.scalar.length);
        bool folded = reader->event.data.scalar.style == YAML_FOLDED_SCALAR_STYLE;
        if (reader->verbatim)
            value->line = typed ? YAML_PLAIN : folded ? YAML_FOLDED : 0;
        return value;
    }
    struct json *value = yaml_scalar_resolve(reader->arena, text);
    if (!value)
        return fail(reader, -EINVAL, "JSON has no infinity or NaN; quote the value");
    if (tag && value->type == JSON_STRING)
        return fail(reader, -EINVAL, "the value does not have the type that its tag names");
    return value;
}

static struct json *read_value(struct reader *reader, int depth);

static bool read_elements(struct reader *reader, struct json *array, int depth)
{
    while (advance(reader)) {
        if (reader->event.type == YAML_SEQUENCE_END_EVENT)
            return true;
        struct json *element = read_value(reader, depth + 1);
        if (!element)
            return false;
        json_append(array, element);
    }
    return false;
}

struct mapping {
    struct json *object;
    unsigned style; // of its members
    struct map members;
    struct map written; // the members that did not come from a merge
};

static void put_member(struct mapping *mapping, const char *key, struct json *value)
{
    struct json *old = map_get(&mapping->members, key);
    value->key = key;
    if (old) {
        value->next = old->next;
        *old = *value;
    } else {
        map_put(&mapping->members, key, value);
        json_append(mapping->object, value);
    }
}

// As in kubectl, "<<" overrides the keys above it, and of a list the first mapping wins.
static bool merge(struct reader *reader, struct mapping *mapping, const struct json *sources)
{
    struct map taken = {0};
    bool is_list = sources->type == JSON_ARRAY;
    const struct json *source = is_list ? sources->first : sources;
    for (; json_is(source, JSON_OBJECT) && count_against_limits(reader, source, 0);
         source = is_list ? source->next : NULL)
        JSON_FOREACH (member, source)
            if (!map_put(&taken, member->key, member) &&
                !(reader->verbatim && map_get(&mapping->written, member->key)))
                put_member(mapping, member->key, json_copy(reader->arena, member));
    map_free(&taken);
    if (source && source->type != JSON_OBJECT)
        fail(reader, -EINVAL, "\"<<\" takes a mapping or a list of mappings");
    return !source;
}

static bool read_member(struct reader *reader, struct mapping *mapping, int depth)
{
    bool plain = reader->event.type == YAML_SCALAR_EVENT &&
                 reader->event.data.scalar.style == YAML_PLAIN_SCALAR_STYLE;
    const struct json *key = read_value(reader, depth + 1);
    if (!key)
        return false;
    if (!key->text || strlen(key->text) != key->length)
        return fail(reader, -EINVAL, "a key must be text; quote it, or fill in the template");
    bool merges = plain && str_eq(key->text, "<<");
    if (!merges && map_put(&mapping->written, key->text, mapping))
        return fail(reader, -EINVAL,
                    arena_printf(reader->arena, "key \"%s\" appears twice; remove one", key->text));
    struct json *value = advance(reader) ? read_value(reader, depth + 1) : NULL;
    if (!value)
        return false;
    if (merges)
        return merge(reader, mapping, value);
    set_line(value, key->line);
    value->line |= mapping->style | (key->line & YAML_PLAIN ? YAML_PLAIN_KEY : 0);
    put_member(mapping, key->text, value);
    return true;
}

static bool read_members(struct reader *reader, struct json *object, int depth)
{
    bool flow = reader->event.data.mapping_start.style == YAML_FLOW_MAPPING_STYLE;
    struct mapping mapping = {.object = object,
                              .style = reader->verbatim && flow ? YAML_IN_FLOW : 0};
    bool ok = advance(reader);
    while (ok && reader->event.type != YAML_MAPPING_END_EVENT)
        ok = read_member(reader, &mapping, depth) && advance(reader);
    map_free(&mapping.members);
    map_free(&mapping.written);
    return ok;
}

static struct json *read_alias(struct reader *reader, int depth)
{
    const struct json *anchored =
        map_get(&reader->anchors, (const char *)reader->event.data.alias.anchor);
    if (!anchored)
        return fail(reader, -EINVAL,
                    "no anchor of this name is complete above; quote text that starts with *");
    if (!count_against_limits(reader, anchored, depth))
        return NULL;
    struct json *value = json_copy(reader->arena, anchored);
    set_line(value, event_line(reader));
    return value;
}

// Starts at the value's first event and ends at its last.
static struct json *read_value(struct reader *reader, int depth)
{
    const yaml_event_t *event = &reader->event;
    if (event->type == YAML_ALIAS_EVENT)
        return read_alias(reader, depth);
    bool scalar = event->type == YAML_SCALAR_EVENT, list = event->type == YAML_SEQUENCE_START_EVENT;
    const char *anchor =
        arena_strdup(reader->arena, (const char *)(scalar ? event->data.scalar.anchor
                                                   : list ? event->data.sequence_start.anchor
                                                          : event->data.mapping_start.anchor));
    struct json *value =
        scalar ? read_scalar(reader) : json_new(reader->arena, list ? JSON_ARRAY : JSON_OBJECT);
    if (!value || !count_against_limits(reader, value, depth))
        return NULL;
    set_line(value, event_line(reader));
    if (!scalar && !(list ? read_elements : read_members)(reader, value, depth))
        return NULL;
    if (anchor) {
        // A later merge may overwrite the node itself, but not its children.
        struct json *anchored = ARENA_NEW(reader->arena, struct json);
        *anchored = *value;
        map_put(&reader->anchors, anchor, anchored);
    }
    return value;
}

static bool read_documents(struct reader *reader, struct json *documents)
{
    struct json *document = NULL;
    while (advance(reader)) {
        yaml_event_type_t type = reader->event.type;
        // Keep a document only once the next event has parsed: a syntax error there may mean that
        // the document was cut short.
        if (document && type != YAML_DOCUMENT_END_EVENT) {
            if (document->type != JSON_NULL)
                json_append(documents, document);
            document = NULL;
        }
        if (type == YAML_STREAM_END_EVENT)
            return true;
        if (type == YAML_DOCUMENT_START_EVENT &&
            !(advance(reader) && (document = read_value(reader, 0))))
            return false;
    }
    return false;
}

// The length of the JSON object at the start of the text, judged by its braces alone. 0 if it has
// no end, or has too many values to be worth the memory that parsing takes.
static size_t json_object_length(struct reader *reader, const char *text, const char *end)
{
    bool quoted = false;
    int depth = 0, values = 0;
    for (const char *at = text; at < end && values <= YAML_MAX_NODES; at++) {
        values += !quoted && (*at == ',' || *at == '[' || *at == '{');
        if (quoted && *at == '\\')
            at++;
        else if (*at == '"')
            quoted = !quoted;
        else if (!quoted && (depth += (*at == '{') - (*at == '}')) == 0)
            return (size_t)(at + 1 - text);
    }
    if (values > YAML_MAX_NODES)
        fail(reader, -EFBIG, TOO_MANY_VALUES);
    return 0;
}

// Applies the YAML reader's rules to JSON: numbers get one spelling, and a repeated key is an
// error.
static bool normalize(struct arena *arena, struct json *value)
{
    if (value->type == JSON_NUMBER) {
        const struct json *number = yaml_scalar_resolve(arena, value->text);
        value->text = number->text;
        value->length = number->length;
        return number->type == JSON_NUMBER;
    }
    struct map keys = {0};
    struct json *child = value->first;
    while (child && !(child->key && map_put(&keys, child->key, child)) && normalize(arena, child))
        child = child->next;
    map_free(&keys);
    return !child;
}

// JSON is not quite YAML: libyaml refuses surrogate pairs, and objects that follow one another.
static bool read_json_stream(struct reader *reader, struct json *documents)
{
    struct json *found = json_new(reader->arena, JSON_ARRAY), *object;
    const char *at = reader->text, *end = at + reader->length;
    unsigned line = reader->first_line;
    for (size_t length; at < end; line += count_lines(at, length), at += length) {
        length = 1;
        if (*at && strchr(" \t\r\n", *at))
            continue;
        struct err ignored;
        if (*at != '{' || !(length = json_object_length(reader, at, end)) ||
            !json_is_utf8(at, length) ||
            json_parse(reader->arena, at, length, &object, &ignored) < 0 ||
            !count_against_limits(reader, object, 0) || !normalize(reader->arena, object))
            return false;
        object->line = line;
        json_append(found, object);
    }
    while ((object = found->first)) {
        found->first = object->next;
        object->next = NULL;
        json_append(documents, object);
    }
    return true;
}

static bool read_piece(struct reader *reader, struct json *documents)
{
    size_t earlier = documents->length;
    if (!yaml_parser_initialize(&reader->parser))
        return fail(reader, -ENOMEM, "out of memory");
    yaml_parser_set_input_string(&reader->parser, (const unsigned char *)reader->text,
                                 reader->length);
    bool ok = read_documents(reader, documents);
    yaml_event_delete(&reader->event);
    yaml_parser_delete(&reader->parser);
    map_free(&reader->anchors);
    reader->anchors = (struct map){0};
    return ok || (reader->err.code == -EINVAL && documents->length == earlier &&
                  read_json_stream(reader, documents));
}

// Up to the next "---" line, unless that one belongs to a directive above it.
static size_t piece_length(const char *text, const char *end)
{
    bool directive = *text == '%';
    for (const char *at = text; (at = memchr(at, '\n', (size_t)(end - at))) && end - ++at > 3;) {
        if (memcmp(at, "---", 3) == 0 && strchr(" \t\r\n", at[3])) {
            if (!directive)
                return (size_t)(at - text);
            directive = false;
        }
        directive |= end - at > 5 && memcmp(at, "%YAML", 5) == 0;
    }
    return (size_t)(end - text);
}

// Files that were joined with "---" lines keep their byte order marks, which libyaml takes only at
// the start of its input. Returns the length of a separator that one follows, or 0.
static size_t separator_before_bom(const char *text, size_t length)
{
    const char *newline = memchr(text, '\n', length);
    size_t line = newline ? (size_t)(newline + 1 - text) : 0;
    bool found = line > 3 && length - line >= 3 && memcmp(text + line, UTF8_BOM, 3) == 0 &&
                 memcmp(text, "---", 3) == 0 && strspn(text + 3, " \t\r") == line - 4;
    return found ? line : 0;
}

static struct json *read_pieces(struct arena *arena, const char *name, const char *text,
                                size_t length, bool verbatim, struct json *problems)
{
    struct json *documents = json_new(arena, JSON_ARRAY);
    struct reader reader = {.arena = arena, .name = name, .verbatim = verbatim, .first_line = 1};
    if (length > YAML_MAX_BYTES) {
        fail(&reader, -EFBIG, "larger than 4 MiB; split the file");
        json_append(problems, json_build(arena, "%s", reader.err.msg));
        return documents;
    }
    size_t done = length >= 3 && memcmp(text, UTF8_BOM, 3) == 0 ? 3 : 0;
    for (int failures = 0; done < length && failures < MAX_PROBLEMS; done += reader.length) {
        size_t separator = separator_before_bom(text + done, length - done);
        reader.first_line += separator > 0;
        done += separator;
        reader.text = text + done;
        reader.length = piece_length(reader.text, text + length);
        if (!read_piece(&reader, documents)) {
            json_append(problems, json_build(arena, "%s", reader.err.msg));
            failures += reader.err.code == -EFBIG ? MAX_PROBLEMS : 1;
        }
        reader.first_line += count_lines(reader.text, reader.length);
    }
    return documents;
}

struct json *yaml_read_leniently(struct arena *arena, const char *name, const char *text,
                                 size_t length, struct json *problems)
{
    return read_pieces(arena, name, text, length, false, problems);
}

struct json *yaml_read_verbatim(struct arena *arena, const char *name, const char *text,
                                size_t length, struct json *problems)
{
    return read_pieces(arena, name, text, length, true, problems);
}

int yaml_read(struct arena *arena, const char *name, const char *text, size_t length,
              struct json **ret_documents, struct err *err)
{
    struct json problems = {.type = JSON_ARRAY};
    struct json *documents = yaml_read_leniently(arena, name, text, length, &problems);
    if (problems.first)
        return err_set(err, -EINVAL, "%s", problems.first->text);
    *ret_documents = documents;
    return 0;
}

int yaml_read_mapping_file(struct arena *arena, const char *path, struct json **ret,
                           struct err *err)
{
    auto_buf struct buf text = {0};
    struct json *documents;
    if (file_read(AT_FDCWD, path, YAML_MAX_BYTES, &text, err) < 0 ||
        yaml_read(arena, path, buf_text(&text), text.length, &documents, err) < 0)
        return err_code(err);
    struct json *mapping = documents->first ? documents->first : json_new(arena, JSON_OBJECT);
    if (mapping->type != JSON_OBJECT)
        return err_set(err, -EINVAL, "%s:%u: expected \"key: value\" lines", path, mapping->line);
    if (mapping->next)
        return err_set(err, -EINVAL, "%s:%u: a second document; this file holds only one", path,
                       mapping->next->line);
    *ret = mapping;
    return 0;
}
