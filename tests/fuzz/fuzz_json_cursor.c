// The cursor accepts the objects that json_parse does, and reads the same from them, whether it
// takes an array whole or an element at a time.
#include "fuzz.h"

#include "codec/json_cursor.h"
#include "memory_target.h"

const char *const fuzz_words[] = {"\"list\":[", "\"list\"", "\\u006c", "\\\"",   "\\\\",
                                  "{}",         "[]",       "[",       "]",      ",",
                                  " ",          "\n",       "null",    "-1.5e3", NULL};

void fuzz_seeds(struct arena *arena)
{
    fuzz_add_json_seed("{'a':12,'list':[{'list':[1]},{},{'b':']}\\''}],'c':[true,null]}");
    fuzz_add_json_seed(
        " { 'a' : { 'list' : [ 1.5 ] } ,\r\n 'list' : [ { } , { 'b' : false } ] }\n");
    fuzz_add_json_seed("{'list':null}");
}

static bool is_at_end(struct span cursor)
{
    char c;
    while (span_take_record(&cursor, &c, 1))
        if (!c || !strchr(" \t\r\n", c))
            return false;
    return true;
}

// NULL if a part is refused.
static struct json *read_in_parts(struct arena *arena, struct span cursor, const char *key)
{
    struct json *object, *element;
    struct span list;
    if (json_cursor_object(&cursor, key, arena, &object, &list) < 0 || !is_at_end(cursor))
        return NULL;
    struct json *array = NULL;
    JSON_FOREACH (member, object)
        array = !array && member->type == JSON_ARRAY && str_eq(member->key, key) ? member : array;
    int r;
    while ((r = json_cursor_next(&list)) > 0) {
        if (json_cursor_object(&list, NULL, arena, &element, NULL) < 0)
            return NULL;
        json_append(array, element);
    }
    return r < 0 ? NULL : object;
}

static size_t count_of(const char *bytes, size_t size, const char *text)
{
    size_t count = 0;
    for (const char *at = bytes; (at = memmem(at, size - (size_t)(at - bytes), text, strlen(text)));
         at++)
        count++;
    return count;
}

// 0 if its member "list" is missing, 1 if that is one array of objects, and else more.
static size_t rate_list(const struct json *object)
{
    size_t rating = 0;
    JSON_FOREACH (member, object) {
        if (!str_eq(member->key, "list"))
            continue;
        rating += member->type == JSON_ARRAY ? 1 : 2;
        JSON_FOREACH (element, member)
            rating += element->type != JSON_OBJECT;
    }
    return rating;
}

bool fuzz_one(struct arena *arena, const char *bytes, size_t size)
{
    auto_spool struct spool text = {0};
    struct json *expected;
    if (json_parse(arena, bytes, size, &expected, &(struct err){0}) < 0 ||
        expected->type != JSON_OBJECT)
        expected = NULL;
    const struct json *whole = read_in_parts(arena, span_of(&text, bytes, size), NULL);
    CHECK(!whole == !expected);
    CHECK(!whole || str_eq(json_text(arena, whole), json_text(arena, expected)));

    // An element's depth counts from the element, and a key with escapes is not looked for.
    if (count_of(bytes, size, "[") + count_of(bytes, size, "{") >= JSON_MAX_DEPTH)
        return false;
    const struct json *joined = read_in_parts(arena, spool_from(&text, 0), "list");
    CHECK(!joined || expected);
    CHECK(joined || !expected || rate_list(expected) > 1 || count_of(bytes, size, "\\u"));
    if (joined && rate_list(expected) <= 1)
        CHECK(str_eq(json_text(arena, joined), json_text(arena, expected)));
    return joined != NULL;
}
