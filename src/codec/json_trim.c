#include "codec/json_trim.h"

#include <string.h>

enum { AFTER_BACKSLASH = 5, HEX_DIGITS = 4, UNICODE_ESCAPE_BYTES = 6 };

static struct json_fields *find_entry(const struct json_fields *fields, const char *name,
                                      size_t length)
{
    struct json_fields *entry = fields->first;
    while (entry && (entry->name_length != length || memcmp(entry->name, name, length) != 0))
        entry = entry->next;
    return entry;
}

static struct json_fields *entry_for(struct arena *arena, struct json_fields *fields,
                                     const char *name, size_t length)
{
    struct json_fields *entry = find_entry(fields, name, length);
    if (!entry) {
        entry = ARENA_NEW(arena, struct json_fields);
        *entry = (struct json_fields){name, length, fields->wants_others, NULL, fields->first};
        fields->first = entry;
    }
    return entry;
}

// Moves `*path` to the space or the NUL that ends it.
static struct json_fields *follow_path(struct arena *arena, struct json_fields *fields,
                                       const char **path)
{
    const char *name = *path;
    while (*name && *name != ' ') {
        bool bracketed = *name == '[';
        name += bracketed || *name == '.';
        size_t length = strcspn(name, bracketed ? "]" : " .[");
        fields = entry_for(arena, fields, name, length);
        name += length + (name[length] == ']');
    }
    *path = name;
    return fields;
}

struct json_fields *json_fields_at(struct arena *arena, struct json_fields *fields,
                                   const char *path)
{
    return follow_path(arena, fields, &path);
}

static void decide(struct json_fields *fields, bool wanted)
{
    fields->wants_others = wanted;
    fields->first = NULL;
}

void json_fields_want(struct arena *arena, struct json_fields *fields, const char *path,
                      const char *member)
{
    fields = follow_path(arena, fields, &path);
    decide(member ? entry_for(arena, fields, member, strlen(member)) : fields, true);
}

void json_fields_add(struct arena *arena, struct json_fields *fields, const char *rules)
{
    while (*(rules += strspn(rules, " "))) {
        bool wanted = *rules != '-';
        rules += *rules == '-' || *rules == '*';
        decide(follow_path(arena, fields, &rules), wanted);
    }
}

// Go's encoder writes <, > and & as six-byte \u escapes; this shortens them again. `out` points
// just after an escape.
static char *shorten_escape(struct json_trimmer *trimmer, char *out)
{
    char *escape = out - UNICODE_ESCAPE_BYTES;
    trimmer->string_has_nul |= memcmp(escape, "\\u0000", UNICODE_ESCAPE_BYTES) == 0;
    if (memcmp(escape, "\\u003c", UNICODE_ESCAPE_BYTES) == 0)
        *escape = '<';
    else if (memcmp(escape, "\\u003e", UNICODE_ESCAPE_BYTES) == 0)
        *escape = '>';
    else if (memcmp(escape, "\\u0026", UNICODE_ESCAPE_BYTES) == 0)
        *escape = '&';
    else
        return out;
    return escape + 1;
}

// Takes a quote, a backslash or a character of an escape, which has been written already.
static char *follow_string(struct json_trimmer *trimmer, char c, char *out)
{
    if (trimmer->escape_left == AFTER_BACKSLASH) {
        trimmer->escape_left = c == 'u' ? HEX_DIGITS : 0;
    } else if (trimmer->escape_left) {
        if (--trimmer->escape_left == 0)
            return shorten_escape(trimmer, out);
    } else if (c == '\\') {
        trimmer->escape_left = AFTER_BACKSLASH;
        trimmer->string_has_escape = true;
    } else {
        trimmer->in_string = false;
    }
    return out;
}

// `out` is just after the colon that follows a member's name.
static char *choose_member(struct json_trimmer *trimmer, char *out)
{
    const struct json_fields *parent =
        trimmer->depth <= JSON_TRIM_LEVELS ? trimmer->levels[trimmer->depth - 1] : NULL;
    char *quoted = trimmer->text.data + trimmer->string_start;
    if (!trimmer->string_start || out - quoted < 3 || out[-2] != '"')
        return out;
    bool wanted = !trimmer->string_has_nul;
    trimmer->fields = NULL;
    // A name that is spelt with escapes may be a wanted one.
    if (parent && !trimmer->string_has_escape) {
        const struct json_fields *entry =
            find_entry(parent, quoted + 1, (size_t)(out - quoted) - 3);
        trimmer->fields = entry;
        wanted = entry ? entry->wants_others || entry->first : parent->wants_others;
    }
    trimmer->string_start = 0;
    if (wanted)
        return out;
    trimmer->skipped_depth = trimmer->depth;
    return quoted;
}

// Takes a character outside strings, which has been written already.
static char *follow_structure(struct json_trimmer *trimmer, char c, char *out)
{
    switch (c) {
    case '"':
        trimmer->in_string = true;
        trimmer->string_has_escape = trimmer->string_has_nul = false;
        trimmer->string_start = (size_t)(out - 1 - trimmer->text.data);
        return out;
    case ':':
        return choose_member(trimmer, out);
    case '{':
    case '[':
        if (trimmer->depth < JSON_TRIM_LEVELS)
            trimmer->levels[trimmer->depth] = trimmer->fields;
        if (++trimmer->depth == JSON_MAX_DEPTH)
            trimmer->skipped_depth = trimmer->depth;
        return out;
    case '}':
    case ']':
        trimmer->depth--;
        trimmer->fields =
            trimmer->depth < JSON_TRIM_LEVELS ? trimmer->levels[trimmer->depth] : NULL;
        trimmer->ended = trimmer->depth == 0;
        return out;
    case ' ':
    case '\t':
    case '\r':
    case '\n':
        return out - 1;
    default:
        return out;
    }
}

// Returns where the skipped text ends: at the comma after a member, at the bracket that closes its
// container, or at `end`.
static const char *skip(struct json_trimmer *trimmer, const char *in, const char *end)
{
    size_t depth = trimmer->depth;
    bool in_string = trimmer->in_string, escaped = trimmer->escape_left;
    for (; in < end; in++) {
        char c = *in;
        if (in_string) {
            in_string = escaped || c != '"';
            escaped = !escaped && c == '\\';
        } else if (c == '"') {
            in_string = true;
        } else if (c == '{' || c == '[') {
            depth++;
        } else if (c == '}' || c == ']') {
            if (depth == trimmer->skipped_depth)
                break;
            depth--;
        } else if (c == ',' && depth == trimmer->skipped_depth && depth < JSON_MAX_DEPTH) {
            break;
        }
    }
    trimmer->depth = depth;
    trimmer->in_string = in_string;
    trimmer->escape_left = escaped;
    return in;
}

size_t json_trim(struct json_trimmer *trimmer, const char *bytes, size_t size)
{
    const char *in = bytes, *end = bytes + size;
    char *out = buf_reserve(&trimmer->text, size);
    while (in < end && !trimmer->ended) {
        if (trimmer->skipped_depth) {
            if ((in = skip(trimmer, in, end)) == end)
                break;
            trimmer->skipped_depth = 0;
            // Drop one comma with the skipped member, so that the JSON stays valid.
            if (*in == ',')
                in++;
            else if (out[-1] == ',')
                out--;
        } else if (!trimmer->in_string) {
            *out = *in;
            out = follow_structure(trimmer, *in++, out + 1);
        } else {
            if (!trimmer->escape_left)
                while (in < end && *in != '"' && *in != '\\')
                    *out++ = *in++;
            if (in == end)
                break;
            *out = *in;
            out = follow_string(trimmer, *in++, out + 1);
        }
    }
    trimmer->text.length = (size_t)(out - trimmer->text.data);
    *out = '\0';
    return (size_t)(in - bytes);
}
