#include "unit.h"

#include <stdio.h>

#include "backup/retention.h"
#include "base/clock.h"
#include "base/str.h"
#include "seeded.h"

#define HOUR_NS (3600 * NS_PER_SECOND)
// Thursday, 1 January 2026.
#define NEW_YEAR_NS (1767225600 * NS_PER_SECOND)

static const char *const volumes[] = {"a", "b", "c"};

// The catalog has the newest first.
static void prepend(struct catalog *catalog, struct backup backup)
{
    buf_add(&catalog->items, &backup, sizeof backup);
    memmove(catalog->items.data + sizeof backup, catalog->items.data,
            catalog->items.length - sizeof backup);
    memcpy(catalog->items.data, &backup, sizeof backup);
}

static struct backup backup_of(const char *volume, int64_t sequence, int64_t time_ns)
{
    return (struct backup){.store = "mine",
                           .claim = "ns/data",
                           .volume = volume,
                           .sequence = sequence,
                           .time_ns = time_ns};
}

static void daily_backups_thin_out_as_the_defaults_say(void **state)
{
    auto_arena struct arena arena = {0};
    auto_buf struct buf kept = {0};
    struct catalog catalog = {0};
    struct backup_settings settings;
    assert_int_equal(backup_settings_read(&arena, NULL, &settings, &(struct err){0}), 0);
    for (int day = 1; day <= 365; day++) {
        prepend(&catalog, backup_of("a", day, NEW_YEAR_NS + (day - 1) * 24 * HOUR_NS));
        retention_apply(&catalog, &settings, "mine");
    }
    CATALOG_FOREACH (backup, &catalog)
        if (!backup->is_forgotten)
            buf_printf(&kept, "%ld ", (long)backup->sequence);
    // The last week, two Sundays, and the ends of July to November.
    assert_string_equal(kept.data, "365 364 363 362 361 360 359 354 347 334 304 273 243 212 ");
    catalog_free(&catalog);
}

static bool counts(const struct backup *backup)
{
    return backup->claim && str_eq(backup->store, "mine") && !backup->is_forgotten;
}

// A rule keeps the first backup with each of the first `count` different labels. Without a format,
// each backup has its own.
static void keep_by_rule(const struct catalog *catalog, const char *volume, const char *format,
                         int64_t count, bool *kept_sequences)
{
    auto_buf struct buf seen = {0};
    CATALOG_FOREACH (backup, catalog) {
        if (!counts(backup) || !str_eq(backup->volume, volume))
            continue;
        char label[32];
        if (format)
            strftime(label, sizeof label, format,
                     gmtime(&(time_t){backup->time_ns / NS_PER_SECOND}));
        else
            snprintf(label, sizeof label, "<%ld>", (long)backup->sequence);
        if (!strstr(buf_text(&seen), label) && count-- > 0)
            kept_sequences[backup->sequence] = true;
        buf_add_text(&seen, label);
    }
}

enum { SEQUENCES = 40 };

// With groups, marks of claims that have gone, downtime, a clock that steps back, and backups that
// are not this store's.
static struct catalog random_history(uint64_t *seed)
{
    struct catalog catalog = {0};
    int64_t now_ns = NEW_YEAR_NS - 500 * HOUR_NS;
    for (int64_t sequence = 1; sequence < SEQUENCES; sequence++) {
        static const int hours[] = {0, 1, 7, 24, 24, 24, 100, 900, -300};
        now_ns += hours[seeded_below(seed, ARRAY_LEN(hours))] * HOUR_NS;
        uint64_t members =
            seeded_below(seed, 4) ? 1u << seeded_below(seed, 3) : seeded_below(seed, 8);
        for (size_t i = 0; i < ARRAY_LEN(volumes); i++) {
            if (!(members >> i & 1))
                continue;
            struct backup backup = backup_of(volumes[i], sequence, now_ns);
            uint64_t oddity = seeded_below(seed, 20);
            backup.store = oddity == 0 ? "other" : backup.store;
            backup.claim = oddity == 1 ? NULL : backup.claim;
            backup.is_forgotten = oddity == 2;
            prepend(&catalog, backup);
            backup.gone_ns = now_ns;
            if (oddity == 3)
                prepend(&catalog, backup);
        }
    }
    return catalog;
}

static void retention_agrees_with_a_model(void **state)
{
    static const char *const formats[] = {"<%F>", "<%G-%V>", "<%Y-%m>"};
    size_t total = 0;
    for (uint64_t seed = 1, round = 0; round < 300; round++) {
        struct catalog catalog = random_history(&seed);
        struct backup_settings settings = {.keep_last = 1 + (int64_t)seeded_below(&seed, 4)};
        bool kept[SEQUENCES] = {0};
        for (size_t rule = 0; rule < ARRAY_LEN(formats); rule++)
            settings.keep_periods[rule] = (int64_t)seeded_below(&seed, 5);
        for (size_t i = 0; i < ARRAY_LEN(volumes); i++) {
            keep_by_rule(&catalog, volumes[i], NULL, settings.keep_last, kept);
            for (size_t rule = 0; rule < ARRAY_LEN(formats); rule++)
                keep_by_rule(&catalog, volumes[i], formats[rule], settings.keep_periods[rule],
                             kept);
        }
        auto_buf struct buf expected = {0}, found = {0};
        size_t count = 0;
        CATALOG_FOREACH (backup, &catalog) {
            bool goes = counts(backup) && !kept[backup->sequence];
            buf_add_char(&expected, goes || backup->is_forgotten ? '-' : 'k');
            count += goes;
        }
        assert_int_equal(retention_apply(&catalog, &settings, "mine"), count);
        CATALOG_FOREACH (backup, &catalog)
            buf_add_char(&found, backup->is_forgotten ? '-' : 'k');
        assert_string_equal(found.data, expected.data);
        assert_int_equal(retention_apply(&catalog, &settings, "mine"), 0);
        total += count;
        catalog_free(&catalog);
    }
    assert_true(total > 1000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(daily_backups_thin_out_as_the_defaults_say),
        cmocka_unit_test(retention_agrees_with_a_model),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
