// Each document that is accepted survives being written as YAML, and as JSON. Errors name a line.
#include "codec/yaml.h"
#include "fuzz.h"

const char *const fuzz_words[] = {
    "---\n",    "...\n",   "&a ",  "*a",           "<<: ",     "!!str ",   "!!int ", "!!binary ",
    "!!float ", "|-\n",    ">+\n", "? ",           "- ",       ": ",       "\n  ",   "0x1F",
    "0o17",     "1_000",   ".inf", "1e400",        "~",        "yes",      "\\0",    "\\x85",
    "\\L",      "\\uFFFE", "\r\n", "\xef\xbb\xbf", "[[[[[[[[", "]]]]]]]]", NULL};

void fuzz_seeds(struct arena *arena)
{
    FUZZ_SEED("kind: A # note\nspec:\n  - {mode: 0755, on: yes}\n  - 'it''s'\n---\n---\nb: 1e3\n");
    FUZZ_SEED("base: &a {x: 1, z: [2, ~]}\nmore:\n  <<: *a\n  x: !!str 3\nall: [*a, *a]\n");
    FUZZ_SEED("{\"a\": \"\\ud83d\\ude00\", \"b\": [1.50]}\n{\"c\": {}}\n");
    FUZZ_SEED("text: |\n  one\n\n   two\nfolded: >-\n  a\n  b\nquoted: \"\\u00e9\\t\"\n");
}

static void check_round_trips(struct arena *arena, const struct json *document)
{
    struct err err = {0};
    struct json *again;
    auto_buf struct buf yaml = {0};
    yaml_write(&yaml, document);
    // Aliases can stand for more than a file may hold.
    if (yaml.length > YAML_MAX_BYTES)
        return;
    CHECK(yaml_read(arena, "again", yaml.data, yaml.length, &again, &err) == 0);
    CHECK(again->length == 1 && json_equal(again->first, document));
    const char *json = json_text(arena, document);
    CHECK(json_parse(arena, json, strlen(json), &again, &err) == 0);
    CHECK(json_equal(again, document));
}

bool fuzz_one(struct arena *arena, const char *bytes, size_t size)
{
    struct json *documents, *problems = json_new(arena, JSON_ARRAY);
    struct err err = {0};
    int r = yaml_read(arena, "input", bytes, size, &documents, &err);
    yaml_read_leniently(arena, "input", bytes, size, problems);
    CHECK((r < 0) == (problems->length > 0));
    if (r < 0) {
        CHECK(fuzz_is_explained(r, &err) && str_after(err.msg, "input:"));
        return false;
    }
    JSON_FOREACH (document, documents)
        check_round_trips(arena, document);
    return true;
}
