// Only brackets and quotes are followed here; json_parse checks each piece.
#include "kube/cache/splitter.h"

#include <ctype.h>

#include "base/str.h"

enum { PIECE_BYTES = 2048 }; // the trimmer makes room for all that it is given

// Returns true for a character of the structure, as opposed to one of a string.
static bool follow(struct nesting *nesting, char c)
{
    if (nesting->in_string) {
        nesting->in_string = nesting->escaped || c != '"';
        nesting->escaped = !nesting->escaped && c == '\\';
        return false;
    }
    nesting->in_string = c == '"';
    if (c == '{' || c == '[')
        nesting->depth++;
    else if ((c == '}' || c == ']') && nesting->depth > 0)
        nesting->depth--;
    return !nesting->in_string;
}

// The kind's fields, and the short parts of `metadata`, which hold the fields that all kinds have.
static struct json_fields *fields_in_use(struct splitter *splitter)
{
    struct arena *arena = &splitter->arena;
    const struct kube_kind *kind = splitter->kind;
    if (splitter->fields || !kind)
        return splitter->fields;
    struct json_fields *object = splitter->fields = ARENA_NEW(arena, struct json_fields);
    if (!splitter->is_list) {
        json_fields_add(arena, object, "type object.code object.message");
        object = json_fields_at(arena, object, "object");
    }
    json_fields_add(arena, json_fields_at(arena, object, "metadata"),
                    "* -managedFields -annotations -labels -ownerReferences");
    for (size_t i = 0; i < kind->field_count; i++)
        json_fields_want(arena, object, kind->fields[i].path, kind->fields[i].member);
    return splitter->fields;
}

// Takes one character that belongs to no object. False if it has no place there.
static bool scan_between(struct splitter *splitter, char c)
{
    bool structural = follow(&splitter->nesting, c);
    if (structural && isspace((unsigned char)c))
        return true;
    if (!splitter->is_list)
        return false;
    if (splitter->in_items && c != ']')
        return c == ',';
    buf_add_char(&splitter->envelope, c);
    splitter->in_items = structural && c == '[' && splitter->nesting.depth == 2 &&
                         str_ends_with(splitter->envelope.data, "\"items\":[");
    return true;
}

int splitter_feed(struct splitter *splitter, const char *bytes, size_t size, struct err *err)
{
    struct json_trimmer *trimmer = &splitter->object;
    for (const char *end = bytes + size; bytes < end;) {
        if (!splitter->in_object && *bytes == '{' && (splitter->in_items || !splitter->is_list)) {
            splitter->in_object = true;
            trimmer->fields = fields_in_use(splitter);
        }
        size_t left = (size_t)(end - bytes);
        if (splitter->in_object)
            bytes += json_trim(trimmer, bytes, left < PIECE_BYTES ? left : PIECE_BYTES);
        else if (!scan_between(splitter, *bytes++))
            return err_set(err, -EINVAL, "the response is not a series of JSON objects");
        if (trimmer->text.length > SPLITTER_MAX_BYTES ||
            splitter->envelope.length > SPLITTER_MAX_BYTES)
            return err_set(err, -EFBIG,
                           "the fields that Orlop uses of one object are larger than the limit of "
                           "16 MiB");
        if (!trimmer->ended)
            continue;

        auto_buf struct buf text = trimmer->text;
        *trimmer = (struct json_trimmer){0};
        splitter->in_object = false;
        auto_arena struct arena arena = {0};
        struct json *object;
        int r = json_parse_lazily(&arena, text.data, text.length, &object, err);
        if (r < 0 || !splitter->found(splitter->context, object))
            return r;
    }
    if (!splitter->in_object) {
        arena_free(&splitter->arena);
        splitter->fields = NULL;
    }
    return 0;
}

int splitter_envelope(const struct splitter *splitter, struct arena *arena, struct json **ret,
                      struct err *err)
{
    return json_parse(arena, buf_text(&splitter->envelope), splitter->envelope.length, ret, err);
}

void splitter_free(struct splitter *splitter)
{
    arena_free(&splitter->arena);
    buf_free(&splitter->object.text);
    buf_free(&splitter->envelope);
    *splitter = (struct splitter){0};
}
