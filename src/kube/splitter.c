// Only brackets and quotes are followed here; json_parse checks each piece.
#include "kube/splitter.h"

#include <ctype.h>

#include "base/str.h"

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

// Follows the bytes until a bracket closes down to `depth`, and returns how many that took.
static size_t follow_out(struct nesting *nesting, size_t depth, const char *bytes, size_t size)
{
    struct nesting now = *nesting;
    size_t taken = 0;
    while (taken < size && !(follow(&now, bytes[taken++]) && now.depth <= depth))
        continue;
    *nesting = now;
    return taken;
}

// Takes bytes up to the end of the current object, and returns how many.
static size_t scan_object(struct splitter *splitter, const char *bytes, size_t size)
{
    size_t outer_depth = splitter->is_list ? 2 : 0;
    size_t taken = follow_out(&splitter->nesting, outer_depth, bytes, size);
    splitter->in_object = splitter->nesting.depth > outer_depth;
    buf_add(&splitter->object, bytes, taken);
    return taken;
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

void drop_managed_fields(struct buf *object)
{
    // No string can hold this text, since its quotes would be escaped there.
    static const char opening[] = ",\"managedFields\":[";
    char *found = strstr(buf_text(object), opening);
    if (!found)
        return;
    char *inside = found + strlen(opening), *end = object->data + object->length;
    struct nesting nesting = {.depth = 1};
    char *after = inside + follow_out(&nesting, 0, inside, (size_t)(end - inside));
    memmove(found, after, (size_t)(end - after) + 1);
    object->length -= (size_t)(after - found);
}

int splitter_feed(struct splitter *splitter, const char *bytes, size_t size, struct err *err)
{
    for (const char *end = bytes + size; bytes < end;) {
        if (*bytes == '{' && (splitter->in_items || !splitter->is_list))
            splitter->in_object = true;
        if (splitter->in_object)
            bytes += scan_object(splitter, bytes, (size_t)(end - bytes));
        else if (!scan_between(splitter, *bytes++))
            return err_set(err, -EINVAL, "the response is not a series of JSON objects");
        if (splitter->object.length > SPLITTER_MAX_BYTES ||
            splitter->envelope.length > SPLITTER_MAX_BYTES)
            return err_set(err, -EFBIG, "an object is larger than the limit of 8 MiB");
        if (splitter->in_object || !splitter->object.length)
            continue;

        auto_arena struct arena arena = {0};
        struct json *object;
        drop_managed_fields(&splitter->object);
        int r = json_parse(&arena, splitter->object.data, splitter->object.length, &object, err);
        buf_free(&splitter->object);
        if (r < 0 || !splitter->found(splitter->context, object))
            return r;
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
    buf_free(&splitter->object);
    buf_free(&splitter->envelope);
    *splitter = (struct splitter){0};
}
