// The order among lists, events and replies.
#include "unit.h"

#include <stdio.h>

#include "base/str.h"
#include "kube/cache/mirror.h"

struct thing {
    struct kube_object meta;
    const char *value;
};

static const struct kube_field fields[] = {{offsetof(struct thing, value), KUBE_STRING, "value"}};
static const struct kube_kind kind = {"v1", "Thing", "things", sizeof(struct thing), fields, 1};

static void record(void *context, const struct kube_object *old, const struct kube_object *current)
{
    struct buf *seen = context;
    buf_add_text(seen, seen->length ? " " : "");
    if (current)
        buf_printf(seen, "%s%s=%s", old ? "" : "+", current->key,
                   ((const struct thing *)current)->value);
    else
        buf_printf(seen, "-%s", old->key);
}

static bool is_wanted(void *context, const struct kube_object *object)
{
    return !str_eq(((const struct thing *)object)->value, "dull");
}

// A step is "VERB UID VERSION VALUE", as far as the verb needs. A UID's first letter is the name.
static void play(struct mirror *mirror, const char *step)
{
    auto_arena struct arena arena = {0};
    char verb[16], uid[16] = "", version[16] = "", value[16] = "";
    sscanf(step, "%15s %15s %15s %15[^;]", verb, uid, version, value);
    const char *name = arena_strndup(&arena, uid, 1);
    struct json *object = json_build(
        &arena,
        "{metadata: {name: %s, uid: %s, resourceVersion: %s, deletionTimestamp: %s}, value: %s}",
        name, uid, version, str_eq(value, "final") ? "2026-01-01T00:00:00Z" : NULL, value);
    if (str_eq(verb, "list"))
        mirror_begin_list(mirror);
    else if (str_eq(verb, "item"))
        mirror_list_item(mirror, object);
    else if (str_eq(verb, "end"))
        mirror_end_list(mirror, atoi(uid));
    else if (str_eq(verb, "bookmark"))
        mirror_bookmark(mirror, atoi(uid));
    else if (str_eq(verb, "event") || str_eq(verb, "deleted"))
        mirror_event(mirror, object, str_eq(verb, "deleted"));
    else if (str_eq(verb, "reply"))
        assert_true(mirror_absorb(mirror, object));
    else if (str_eq(verb, "stale"))
        assert_false(mirror_absorb(mirror, object));
    else if (str_eq(verb, "forget"))
        mirror_forget(mirror, name, uid);
    else
        fail_msg("unknown step %s", step);
}

// Each starts with a1 listed at version 10.
static const struct row {
    const char *name, *steps, *changes;
    size_t leads_left, omitted;
} rows[] = {
    {"a new version alone is no change", "event a1 11 old", ""},
    {"a reply shows at once", "reply a1 12 new; event a1 12 new", "a=new"},
    {"events before a reply are ignored",
     "reply a1 13 new; event a1 11 x; event a1 12 y; event a1 13 new; event a1 14 z", "a=new a=z"},
    {"versions are numbers", "event a1 99 x; reply a1 100 y", "a=x a=y", 1},
    {"an overtaken reply is ignored", "event a1 12 y; reply a1 11 x", "a=y"},
    {"replies out of order", "reply a1 12 y; reply a1 11 x", "a=y", 1},
    {"a late reply revives nothing", "deleted a1 12 x; reply a1 11 x", "-a"},
    {"forgotten until its event", "forget a1; event a1 11 x; reply a1 12 y; deleted a1 13 y", "-a"},
    {"forgotten before its first event", "forget b1; event b1 11 x; deleted b1 12 x", ""},
    {"forgetting spares a namesake", "forget a0; event a1 11 x", "a=x", 1},
    {"made again before the deletion's event",
     "forget a1; reply a2 13 new; event a1 11 x; deleted a1 12 x; event a2 13 new", "-a +a=new", 1},
    {"a namesake follows the deletion", "forget a1; deleted a1 11 x; event a2 12 y", "-a +a=y"},
    {"an older namesake stays away",
     "reply a2 13 x; forget a2; event a1 11 y; deleted a1 12 y; event a2 13 x; deleted a2 14 x",
     "a=x -a"},
    {"the last finalizer's reply repeats the version", "reply a1 10 final; deleted a1 11 x", "-a"},
    {"a watch may hold a terminating object", "event a1 11 final", "a=final"},
    {"a reply outside the selectors goes", "reply b1 12 x; bookmark 11; bookmark 12", "+b=x -b"},
    {"a list sweeps at its end", "list; item b1 11 x; end 12", "+b=x -a"},
    {"a broken list sweeps nothing", "list; item b1 11 x; list; item a1 10 old; end 12", "+b=x -b"},
    {"a list undoes a restored etcd's future",
     "reply a1 12 x; forget b1; list; item a1 3 y; item b1 4 z; end 5; reply a1 6 w",
     "a=x a=y +b=z a=w", 1},
    {"a reply beats the list that it overtook",
     "list; reply a1 13 x; reply b1 14 y; item a1 10 old; end 12; event a1 13 x; event b1 14 y",
     "a=x +b=y"},
    {"a list beats the reply that it overtook", "list; item a1 12 y; reply a1 11 x; end 12", "a=y"},
    {"a list drops a reply that it overtook", "list; item a1 10 old; reply b1 11 x; end 12",
     "+b=x -b"},
    {"forgotten during a list", "list; forget a1; item a1 10 old; end 12; deleted a1 13 x", "-a"},
    {"an unwanted object is left out", "event b1 11 dull; event b1 12 dull", "", 0, 1},
    {"one that is held stays", "event a1 11 dull", "a=dull"},
    {"a change makes it wanted", "event b1 11 dull; event b1 12 x", "+b=x"},
    {"its deletion ends the omission", "event b1 11 dull; deleted b1 12 dull", ""},
    {"a reply brings it in", "event b1 11 dull; bookmark 20; reply b1 11 dull; bookmark 21",
     "+b=dull"},
    {"so does a newer one", "event b1 11 dull; reply b1 13 x; event b1 12 dull", "+b=x", 1},
    {"but not an older one", "event b1 12 dull; stale b1 11 x", "", 0, 1},
    {"a list starts the omissions afresh", "event b1 11 dull; list; item a1 10 old; end 12", ""},
};

static void test_row(void **state)
{
    const struct row *row = *state;
    auto_buf struct buf seen = {0};
    struct mirror mirror = {
        .kind = &kind, .changed = record, .context = &seen, .is_wanted = is_wanted};
    play(&mirror, "item a1 10 old");
    play(&mirror, "end 10");
    buf_free(&seen);
    auto_free char *steps = xstrdup(row->steps);
    for (char *step = strtok(steps, ";"); step; step = strtok(NULL, ";"))
        play(&mirror, step);
    assert_string_equal(buf_text(&seen), row->changes);
    assert_int_equal(mirror.reply_notes.count, row->leads_left);
    assert_int_equal(mirror.omissions.count, row->omitted);
    mirror_free(&mirror);
}

int main(void)
{
    struct CMUnitTest tests[ARRAY_LEN(rows)];
    for (size_t i = 0; i < ARRAY_LEN(rows); i++)
        tests[i] = (struct CMUnitTest){rows[i].name, test_row, .initial_state = (void *)&rows[i]};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
