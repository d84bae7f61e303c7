#include "codec/json_cursor.h"

#include <string.h>

#include "base/str.h"

enum { PIECE_BYTES = 1024 };

static bool is_space(char c)
{
    return c == ' ' || c == '\t' || c == '\r' || c == '\n';
}

// The next character that is no white space, which stays in the span; 0 at the end.
static char peek(struct span *cursor)
{
    for (; cursor->size > 0; cursor->offset++, cursor->size--) {
        char c = *(const char *)spool_view(cursor->spool, cursor->offset, 1);
        if (!is_space(c))
            return c;
    }
    return 0;
}

static void advance(struct span *cursor, int64_t size)
{
    cursor->offset += size;
    cursor->size -= size;
}

// Whether the text ends with the key, its quotes and a colon.
static bool ends_with_key(const struct buf *text, const char *key)
{
    size_t length = key ? strlen(key) : 0;
    if (!length || text->length < length + strlen("{\"\":"))
        return false;
    const char *start = text->data + text->length - length - strlen("{\"\":");
    return (*start == '{' || *start == ',') && start[1] == '"' &&
           memcmp(start + 2, key, length) == 0 && memcmp(start + 2 + length, "\":", 2) == 0;
}

// Where a scan for the end of an object stands.
struct scan {
    const char *array_key;
    bool stops_at_array;
    struct buf text; // so far, without most white space and without the array's elements
    struct span array;
    int64_t depth;
    bool in_string, is_escaped, in_array, is_done;
};

// Returns how many of the bytes belong to the object. `rest` starts with them.
static size_t scan_piece(struct scan *scan, const char *bytes, size_t size, struct span rest)
{
    struct buf *text = &scan->text;
    buf_reserve(text, size + 1);
    size_t used = 0;
    while (used < size && !scan->is_done) {
        char c = bytes[used++];
        bool is_kept = !scan->in_array;
        if (scan->in_string) {
            scan->in_string = c != '"' || scan->is_escaped;
            scan->is_escaped = c == '\\' && !scan->is_escaped;
        } else if (c == '"') {
            scan->in_string = true;
        } else if (c == '[' && scan->depth == 1 && !scan->array.spool &&
                   ends_with_key(text, scan->array_key)) {
            scan->array = rest;
            advance(&scan->array, (int64_t)used - 1);
            scan->in_array = true;
            scan->is_done = scan->stops_at_array;
            scan->depth++;
        } else if (c == '[' || c == '{') {
            scan->depth++;
        } else if (c == ']' || c == '}') {
            scan->is_done = --scan->depth == 0;
            scan->in_array &= scan->depth > 1;
            is_kept = !scan->in_array;
        } else {
            // White space after a number or a word stays, or "1 2" would pass for "12".
            is_kept &= !is_space(c) || !strchr("{,:\" \t\r\n", text->data[text->length - 1]);
        }
        if (is_kept)
            text->data[text->length++] = c;
    }
    return used;
}

int json_cursor_object(struct span *cursor, const char *array_key, struct arena *arena,
                       struct json **ret, struct span *ret_array)
{
    if (peek(cursor) != '{')
        return -EBADMSG;
    struct scan scan = {.array_key = array_key, .stops_at_array = !ret};
    while (!scan.is_done && cursor->size > 0 && scan.text.length <= JSON_CURSOR_LARGEST_OBJECT) {
        size_t size;
        const char *bytes = span_take(&(struct span){cursor->spool, cursor->offset, cursor->size},
                                      PIECE_BYTES, &size);
        advance(cursor, (int64_t)scan_piece(&scan, bytes, size, *cursor));
    }
    auto_buf struct buf text = scan.text;
    if (ret_array)
        *ret_array = scan.array;
    if (!ret && scan.array.spool)
        return 0;
    struct err ignored;
    struct json *object;
    if (!scan.is_done || json_parse(arena, text.data, text.length, &object, &ignored) < 0)
        return -EBADMSG;
    // A second member of that name, or one that is spelled with escapes, would go unseen.
    JSON_FOREACH (member, object)
        if (array_key && str_eq(member->key, array_key) && member->length)
            return -EBADMSG;
    if (ret)
        *ret = object;
    return 0;
}

int json_cursor_next(struct span *array)
{
    if (!array->spool)
        return 0;
    const char *last = array->offset ? spool_view(array->spool, array->offset - 1, 1) : "";
    bool has_begun = *last == '}' || *last == '"';
    char before = peek(array);
    if (has_begun ? before != ',' && before != ']' : before != '[')
        return -EBADMSG;
    advance(array, 1);
    if (before == ',' || (before == '[' && peek(array) != ']'))
        return 1;
    array->spool = NULL;
    return 0;
}

int json_cursor_string(struct span *cursor, char *out, size_t size)
{
    size_t taken = 0;
    const char *text = peek(cursor) == '"' ? span_take(cursor, size + 1, &taken) : NULL;
    if (!text || taken != size + 1 || text[size] != '"')
        return -EBADMSG;
    memcpy(out, text + 1, size - 1);
    out[size - 1] = '\0';
    return strpbrk(out, "\"\\") ? -EBADMSG : 0;
}
