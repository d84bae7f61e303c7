// wrap: pread pwrite ftruncate openat
#include "working_dir.h"

#include "base/disk_table.h"
#include "seeded.h"

struct item {
    uint64_t key[2], value, padding[5];
};
#define ITEMS DISK_TABLE_OF(struct item, offsetof(struct item, value))

// The call that takes it to 0 fails.
static int countdown;

static bool fails(void)
{
    errno = EIO;
    return countdown > 0 && --countdown == 0;
}

ssize_t __real_pread(int fd, void *bytes, size_t size, off_t offset);
ssize_t __real_pwrite(int fd, const void *bytes, size_t size, off_t offset);
int __real_ftruncate(int fd, off_t size);
int __real_openat(int fd, const char *name, int flags, ...);

ssize_t __wrap_pread(int fd, void *bytes, size_t size, off_t offset)
{
    return fails() ? -1 : __real_pread(fd, bytes, size, offset);
}

ssize_t __wrap_pwrite(int fd, const void *bytes, size_t size, off_t offset)
{
    return fails() ? -1 : __real_pwrite(fd, bytes, size, offset);
}

int __wrap_ftruncate(int fd, off_t size)
{
    return fails() ? -1 : __real_ftruncate(fd, size);
}

int __wrap_openat(int fd, const char *name, int flags, mode_t mode)
{
    return fails() ? -1 : __real_openat(fd, name, flags, mode);
}

// Many keys differ in only one of their words.
static struct item item_of(uint64_t number, uint64_t value)
{
    return (struct item){{number % 7, number / 7 + 1}, value};
}

static void put(struct disk_table *table, uint64_t number, uint64_t value)
{
    const struct item item = item_of(number, value);
    disk_table_put(table, &item);
}

// 0 if there is none.
static uint64_t get(struct disk_table *table, uint64_t number)
{
    struct item item = item_of(number, 0);
    bool is_found = disk_table_get(table, &item);
    assert_int_equal(is_found, item.value != 0);
    return item.value;
}

static void follow_model(struct disk_table *table, uint64_t *model, size_t keys, uint64_t seed)
{
    for (size_t round = 0; round < keys; round++) {
        uint64_t number = seeded_below(&seed, keys);
        assert_int_equal(get(table, number), model[number]);
        put(table, number, model[number] = seeded_next(&seed) | 1);
    }
    uint64_t count = 0;
    for (size_t number = 0; number < keys; number++) {
        assert_int_equal(get(table, number), model[number]);
        count += model[number] != 0;
    }
    assert_int_equal(table->count, count);
}

static void a_table_agrees_with_a_model_as_it_outgrows_memory(void **state)
{
    static uint64_t model[12000];
    auto_disk_table struct disk_table table = ITEMS;
    follow_model(&table, model, 1000, 1);
    assert_true(table.memory && !table.fd);
    follow_model(&table, model, ARRAY_LEN(model), 2);
    assert_true(!table.memory && table.fd > 0);
    disk_table_free(&table);
    assert_int_equal(get(&table, 1), 0);
    put(&table, 1, 5);
    assert_int_equal(get(&table, 1), 5);
}

static void a_loop_may_replace_records_even_in_a_table_that_is_about_to_grow(void **state)
{
    for (uint64_t count = 190; count < 195; count++) {
        auto_disk_table struct disk_table table = ITEMS;
        for (uint64_t number = 0; number < count; number++)
            put(&table, number, 1);
        struct item item;
        for (uint64_t cursor = 0; disk_table_next(&table, &cursor, &item);) {
            item.value++;
            disk_table_put(&table, &item);
        }
        for (uint64_t number = 0; number < count; number++)
            assert_int_equal(get(&table, number), 2);
    }
}

static void an_attached_table_lasts_in_its_file(void **state)
{
    static uint64_t model[1600];
    for (size_t keys = 100; keys <= ARRAY_LEN(model); keys *= 4) {
        auto_disk_table struct disk_table table = ITEMS;
        disk_table_attach(&table, AT_FDCWD, "table");
        follow_model(&table, model, keys, keys);
    }
}

static void a_file_that_is_no_table_is_replaced(void **state)
{
    static const size_t sizes[] = {0, 63, 64 * 100, 64 * 256, 64 * 257, 64 * 768};
    for (size_t i = 0; i < ARRAY_LEN(sizes); i++) {
        auto_free char *junk = memset(xzalloc(sizes[i] + 1), 'x', sizes[i]);
        put_file("table", junk);
        auto_disk_table struct disk_table table = ITEMS;
        disk_table_attach(&table, AT_FDCWD, "table");
        follow_model(&table, (uint64_t[20]){0}, 20, 1);
    }
}

static uint64_t count_right_records(struct disk_table *table, uint64_t keys)
{
    uint64_t count = 0;
    for (uint64_t number = 0; number < keys; number++) {
        uint64_t value = get(table, number);
        assert_true(value == 0 || value == number + 1);
        count += value != 0;
    }
    return count;
}

// Every call fails in turn at the start and where the table first doubles, and some do in between.
static void a_failing_disk_loses_records_and_invents_none(void **state)
{
    enum { KEYS = 200 };
    int failures = 0;
    for (int call = 1, left = 0; !left; call += call < 8 || (call > 380 && call < 400) ? 1 : 11) {
        auto_disk_table struct disk_table table = ITEMS;
        unlink("table");
        countdown = call;
        disk_table_attach(&table, AT_FDCWD, "table");
        for (uint64_t number = 0; number < KEYS; number++)
            put(&table, number, number + 1);
        left = countdown;
        countdown = 0;
        failures += count_right_records(&table, KEYS) < KEYS;

        disk_table_free(&table);
        disk_table_attach(&table, AT_FDCWD, "table");
        assert_int_equal(count_right_records(&table, KEYS), table.count);
        put(&table, 0, 1);
        assert_int_equal(get(&table, 0), 1);
    }
    assert_true(failures > 50);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_table_agrees_with_a_model_as_it_outgrows_memory),
        cmocka_unit_test(a_loop_may_replace_records_even_in_a_table_that_is_about_to_grow),
        IN_WORKING_DIR(an_attached_table_lasts_in_its_file),
        IN_WORKING_DIR(a_file_that_is_no_table_is_replaced),
        IN_WORKING_DIR(a_failing_disk_loses_records_and_invents_none),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
