// The lock table by itself. The rules are spelled here as sentences, and not as a second matrix.
#include "volume_rig.h"

#include "volume/lock.h"

#define BIT(access) (1U << ACCESS_##access)
#define ALONE (BIT(REPLACE) | BIT(CREATE) | BIT(DELETE))
#define ALL_BUT_WALK (((1U << ACCESSES) - 1) & ~BIT(WALK))

static const struct rule {
    const char *name;
    enum access wanted;
    unsigned waits_for_holders, queues_behind;
} rules[] = {
    {"a copy waits only for what must be alone", ACCESS_COPY, ALONE, ALONE},
    {"a cut waits for mounts and cuts", ACCESS_CUT, ALONE | BIT(MOUNT) | BIT(CUT),
     BIT(MOUNT) | BIT(CUT)},
    {"a mount waits for a cut, but not for a copy", ACCESS_MOUNT,
     ALONE | BIT(MOUNT) | BIT(CUT) | BIT(INSPECT), BIT(MOUNT) | BIT(CUT) | BIT(INSPECT)},
    {"an edit of the record waits for no mount", ACCESS_RECORD, ALONE | BIT(RECORD), BIT(RECORD)},
    {"an inspection waits for a mount, but not for a cut", ACCESS_INSPECT,
     ALONE | BIT(MOUNT) | BIT(INSPECT), BIT(MOUNT) | BIT(INSPECT)},
    {"a walk waits only for a walk", ACCESS_WALK, BIT(WALK), BIT(WALK)},
    {"a replacement is alone", ACCESS_REPLACE, ALL_BUT_WALK, ALL_BUT_WALK},
    {"a creation is alone", ACCESS_CREATE, ALL_BUT_WALK, ALL_BUT_WALK},
    {"a deletion is alone", ACCESS_DELETE, ALL_BUT_WALK, ALL_BUT_WALK},
};

static bool must_wait(struct lock wanted, struct lock other, bool other_holds, bool other_is_older)
{
    struct lock_table table = {0};
    struct lock_request mine = {&wanted, 1}, theirs = {&other, 1};
    lock_table_add(&table, other_is_older ? &theirs : &mine);
    lock_table_add(&table, other_is_older ? &mine : &theirs);
    theirs.is_granted = other_holds;
    return !lock_table_try_grant(&table, &mine);
}

static void every_pair_of_accesses_follows_its_rule(void **state)
{
    assert_int_equal(ARRAY_LEN(rules), ACCESSES);
    for (const struct rule *rule = rules; rule < rules + ARRAY_LEN(rules); rule++)
        for (enum access access = 0; access < ACCESSES; access++) {
            const struct lock wanted = {ITEM_VOLUME, "v", rule->wanted};
            const struct lock other = {ITEM_VOLUME, "v", access};
            bool conflicts = rule->waits_for_holders >> access & 1;
            if (must_wait(wanted, other, true, true) != conflicts ||
                must_wait(wanted, other, true, false) != conflicts ||
                must_wait(wanted, other, false, true) != (rule->queues_behind >> access & 1) ||
                must_wait(wanted, other, false, false) ||
                must_wait(other, wanted, true, true) != conflicts)
                fail_msg("%s: against access %d", rule->name, access);
            assert_false(must_wait(wanted, (struct lock){ITEM_VOLUME, "w", access}, true, true));
            assert_false(must_wait(wanted, (struct lock){ITEM_SNAPSHOT, "v", access}, true, true));
        }
}

static void a_request_gets_all_its_locks_or_none(void **state)
{
    struct lock_table table = {0};
    struct lock_request deleting = {&(struct lock){ITEM_VOLUME, "b", ACCESS_DELETE}, 1};
    struct lock_request copying = {
        (struct lock[]){{ITEM_VOLUME, "a", ACCESS_COPY}, {ITEM_VOLUME, "b", ACCESS_COPY}}, 2};
    struct lock_request growing = {&(struct lock){ITEM_VOLUME, "a", ACCESS_REPLACE}, 1};
    lock_table_add(&table, &deleting);
    lock_table_add(&table, &copying);
    lock_table_add(&table, &growing);
    assert_true(lock_table_try_grant(&table, &deleting));
    assert_false(lock_table_try_grant(&table, &copying));
    assert_false(lock_table_try_grant(&table, &growing));

    lock_table_remove(&table, &deleting);
    assert_false(lock_table_try_grant(&table, &growing));
    assert_true(lock_table_try_grant(&table, &copying));
    lock_table_remove(&table, &copying);
    assert_true(lock_table_try_grant(&table, &growing));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_pair_of_accesses_follows_its_rule),
        cmocka_unit_test(a_request_gets_all_its_locks_or_none),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
