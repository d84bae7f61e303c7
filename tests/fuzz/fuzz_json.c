// What is accepted is written as JSON that reads back the same, and every reader copes with it.
#include "fuzz.h"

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

bool fuzz_one(struct arena *arena, const char *bytes, size_t size)
{
    struct json *value;
    struct err err = {0};
    int r = json_parse(arena, bytes, size, &value, &err);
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
