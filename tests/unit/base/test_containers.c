// Arenas, buffers, lists, maps and indexes.
#include "unit.h"

#include <stdbool.h>
#include <stdio.h>

#include "base/arena.h"
#include "base/buf.h"
#include "base/index.h"
#include "base/list.h"
#include "base/map.h"
#include "base/number_set.h"
#include "seeded.h"

static void arena_memory_is_zeroed_aligned_and_separate(void **state)
{
    enum { COUNT = 250 };
    auto_arena struct arena arena = {0};
    unsigned char *blocks[COUNT];
    size_t sizes[COUNT];
    uint64_t seed = 1;
    for (size_t i = 0; i < COUNT; i++) {
        sizes[i] = seeded_below(&seed, i % 50 == 49 ? 600000 : 300);
        blocks[i] = arena_alloc(&arena, sizes[i]);
        assert_int_equal((uintptr_t)blocks[i] % 8, 0);
        for (size_t j = 0; j < sizes[i]; j++)
            assert_int_equal(blocks[i][j], 0);
        memset(blocks[i], (int)i + 1, sizes[i]);
    }
    for (size_t i = 0; i < COUNT; i++)
        for (size_t j = 0; j < sizes[i]; j++)
            assert_int_equal(blocks[i][j], i + 1);
}

static void arena_strings_are_whole_copies(void **state)
{
    auto_arena struct arena arena = {0};
    assert_null(arena_strdup(&arena, NULL));
    assert_string_equal(arena_strndup(&arena, NULL, 0), "");
    assert_memory_equal(arena_strndup(&arena, "a\0bc", 3), "a\0b", 4);
    arena_free(&arena);
    assert_int_equal(strlen(arena_printf(&arena, "%5000d", 1)), 5000);
}

static void a_buffer_is_a_queue_of_bytes(void **state)
{
    auto_buf struct buf buf = {0};
    assert_string_equal(buf_text(&buf), "");
    unsigned added = 0, consumed = 0;
    for (uint64_t seed = 1, round = 0; round < 2000; round++) {
        for (uint64_t n = seeded_below(&seed, 100); n > 0; n--)
            buf_printf(&buf, "%c", 'a' + added++ % 26);
        size_t size = seeded_below(&seed, buf.length + 1);
        buf_consume(&buf, size);
        consumed += size;
        assert_int_equal(strlen(buf_text(&buf)), added - consumed);
        for (size_t i = 0; i < buf.length; i++)
            assert_int_equal(buf.data[i], 'a' + (consumed + i) % 26);
    }
    buf_consume(&buf, buf.length);
    assert_null(buf.data);
    auto_free char *taken = buf_take(&buf);
    assert_string_equal(taken, "");
}

struct item {
    char name[16];
    bool present;
    struct list_link link;
};

static void a_list_keeps_its_order_through_removals(void **state)
{
    struct item items[] = {{"a"}, {"b"}, {"c"}, {"d"}, {"e"}};
    struct list list = {0};
    for (size_t i = 0; i < ARRAY_LEN(items); i++)
        list_append(&list, &items[i].link);
    LIST_FOREACH (struct item, item, &list)
        if (strchr("ace", item->name[0]))
            list_remove(&list, &item->link);
    list_append(&list, &items[0].link);
    auto_buf struct buf order = {0};
    LIST_FOREACH (struct item, item, &list)
        buf_add_text(&order, item->name);
    assert_string_equal(buf_text(&order), "bda");
}

static void a_map_agrees_with_an_array(void **state)
{
    enum { COUNT = 300 };
    struct item items[COUNT] = {0}; // the first has the empty name
    for (int i = 1; i < COUNT; i++)
        snprintf(items[i].name, sizeof items[i].name, "k%d", i);
    struct map map = {0};
    size_t count = 0;
    for (uint64_t seed = 1, round = 0; round < 50000; round++) {
        struct item *item = &items[seeded_below(&seed, round % 10000 < 5000 ? COUNT : 3)];
        struct item *expected = item->present ? item : NULL;
        assert_ptr_equal(map_get(&map, item->name), expected);
        item->present = seeded_below(&seed, 2);
        assert_ptr_equal(item->present ? map_put(&map, item->name, item)
                                       : map_remove(&map, item->name),
                         expected);
        count += item->present - (expected != NULL);
        assert_int_equal(map.count, count);
    }
    assert_in_range(map.capacity, count, 4 * COUNT);
    assert_null(map_get(&map, NULL));

    MAP_FOREACH (struct item, item, &map) {
        assert_ptr_equal(map_remove(&map, item->name), item);
        count--;
    }
    assert_int_equal(count, 0);
    map_free(&map);
}

static void a_number_set_agrees_with_an_array(void **state)
{
    enum { NUMBERS = 100000 };
    const uint64_t base = UINT64_C(1) << 50;
    auto_free bool *present = xzalloc(NUMBERS);
    auto_number_set struct number_set set = {0};
    uint64_t seed = 1;
    for (int round = 0; round < 2000; round++) {
        uint64_t first = seeded_below(&seed, NUMBERS - 300), count = seeded_below(&seed, 300),
                 fresh = 0;
        for (uint64_t each = first; each < first + count; each++) {
            fresh += !present[each];
            present[each] = true;
        }
        assert_int_equal(number_set_add(&set, base + first, count), fresh);
    }
}

// Each entry has a key of its own, so ASan notices an index that keeps a removed entry's.
static void an_index_agrees_with_an_array(void **state)
{
    enum { ENTRIES = 40, KEYS = 5 };
    struct index_entry entries[ENTRIES] = {0};
    char *keys[ENTRIES] = {0};
    struct index index = {0};
    uint64_t seed = 1;
    for (int round = 0; round < 5000; round++) {
        size_t chosen = seeded_below(&seed, ENTRIES), found = 0, wanted = 0;
        index_remove(&index, &entries[chosen]);
        free(keys[chosen]);
        keys[chosen] = round % 3 ? xprintf("%d", (int)seeded_below(&seed, KEYS)) : NULL;
        index_add(&index, &entries[chosen], keys[chosen]);

        const char key[] = {(char)('0' + round % KEYS), '\0'};
        for (const struct index_entry *at = index_first(&index, key); at; at = at->next, found++)
            assert_string_equal(keys[at - entries], key);
        for (size_t i = 0; i < ENTRIES; i++)
            wanted += keys[i] && keys[i][0] == key[0];
        assert_int_equal(found, wanted);
    }
    index_free(&index);
    for (size_t i = 0; i < ENTRIES; i++)
        free(keys[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(arena_memory_is_zeroed_aligned_and_separate),
        cmocka_unit_test(arena_strings_are_whole_copies),
        cmocka_unit_test(a_buffer_is_a_queue_of_bytes),
        cmocka_unit_test(a_list_keeps_its_order_through_removals),
        cmocka_unit_test(a_map_agrees_with_an_array),
        cmocka_unit_test(an_index_agrees_with_an_array),
        cmocka_unit_test(a_number_set_agrees_with_an_array),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
