// What is accepted is written as JSON that reads back the same, and every reader copes with it.
// The lazy parser and the trimmer agree with the ordinary parser.
#include "fuzz.h"

#include "codec/json_trim.h"

const char *const fuzz_words[] = {
    "true",         "false",    "null",     "\\u0000", "\\ud83d",
    "\\ude00",      "\\\"",     "1e+9",     "-0.5",    "9223372036854775808",
    "\"a\":",       "[[[[[[[[", "]]]]]]]]", "{}",      "\xc3\xa9",
    "\xed\xa0\x80", NULL};

void fuzz_seeds(struct arena *arena)
{
    FUZZ_SEED("{\"metadata\":{\"name\":\"a\",\"finalizers\":[\"x\",1,null]},\"a\":{\"a\":-12}}");
    FUZZ_SEED(" [1.5e3, true, false, \"\\ud83d\\ude00\\n\\u00e9\", {\"a\":1,\"a\":2}, []]\r\n");
    FUZZ_SEED("9223372036854775807");
}

// Returns whether no object repeats a key.
static bool check_readers(struct arena *arena, const struct json *value, int depth)
{
    CHECK(depth <= JSON_MAX_DEPTH);
    CHECK(json_get(value, "") == value);
    CHECK((json_get_string(value, "") != NULL) == (value->type == JSON_STRING));
    CHECK(value->type == JSON_NUMBER || json_get_int(value, "", 7) == 7);
    CHECK(json_get_bool(value, "") == (value->type == JSON_BOOL && str_eq(value->text, "true")));
    CHECK(strv_length(json_get_strings(arena, value, "")) <= value->length);
    CHECK(json_get(value, "a.a") == json_member(json_member(value, "a"), "a"));
    int64_t number = json_get_int(value, "", 0);
    CHECK(!number || str_eq(json_build(arena, "%ld", number)->text, value->text));

    bool unique = true;
    size_t count = 0;
    JSON_FOREACH (child, value) {
        if (value->type == JSON_OBJECT) {
            CHECK(json_member(value, child->key));
            unique &= json_member(value, child->key) == child;
        }
        unique &= check_readers(arena, child, depth + 1);
        CHECK(child->next || child == value->last);
        count++;
    }
    CHECK(value->text || count == value->length);
    return unique;
}

static struct json *parse_again(struct arena *arena, const char *text)
{
    struct json *value;
    CHECK(json_parse(arena, text, strlen(text), &value, &(struct err){0}) == 0);
    return value;
}

// `expected` is NULL if the text is not JSON.
static void check_lazy_parser(struct arena *arena, const char *bytes, size_t size,
                              const struct json *expected)
{
    char *padded = arena_alloc(arena, size + JSON_LAZY_FROM_BYTES + 1);
    memset(padded, ' ', JSON_LAZY_FROM_BYTES);
    memcpy(padded + JSON_LAZY_FROM_BYTES, bytes, size);
    struct json *value;
    int r = json_parse_lazily(arena, padded, size + JSON_LAZY_FROM_BYTES, &value, &(struct err){0});
    CHECK((r == 0) == (expected != NULL));
    CHECK(!expected || str_eq(json_text(arena, value), json_text(arena, expected)));
}

static void check_trimmer(struct arena *arena, const char *bytes, size_t size,
                          const struct json *whole)
{
    if (!size || *bytes != '{')
        return;
    struct json_fields fields = {0};
    json_fields_add(arena, &fields, "a.a metadata -metadata.name");
    struct json_trimmer trimmer = {.fields = &fields};
    size_t taken = json_trim(&trimmer, bytes, size / 2);
    json_trim(&trimmer, bytes + taken, size - taken);
    auto_buf struct buf text = trimmer.text;
    if (!whole)
        return;
    CHECK(trimmer.ended);
    const struct json *trimmed = parse_again(arena, text.data), *kept = json_get(whole, "a.a");
    CHECK(!json_get(trimmed, "a.a") == !kept);
    CHECK(!json_string(kept) || json_equal(kept, json_get(trimmed, "a.a")));
}

bool fuzz_one(struct arena *arena, const char *bytes, size_t size)
{
    struct json *value;
    struct err err = {0};
    int r = json_parse(arena, bytes, size, &value, &err);
    check_lazy_parser(arena, bytes, size, r < 0 ? NULL : value);
    check_trimmer(arena, bytes, size, r < 0 ? NULL : value);
    if (r < 0) {
        CHECK(fuzz_is_explained(r, &err));
        return false;
    }
    CHECK(!memchr(bytes, '\0', size));
    if (check_readers(arena, value, 0))
        CHECK(json_equal(value, json_copy(arena, value)));

    // The first writing replaces what is not UTF-8, so the comparison starts after it.
    const char *text = json_text(arena, parse_again(arena, json_text(arena, value)));
    auto_buf struct buf pretty = {0};
    json_write_pretty(&pretty, value);
    CHECK(str_eq(json_text(arena, parse_again(arena, text)), text));
    CHECK(str_eq(json_text(arena, parse_again(arena, pretty.data)), text));
    return true;
}
