// The plan that the daemon and the commands share. The volume is "vol", of 1Gi, for claim ns/data.
#include "model/adoption.h"
#include "unit.h"

#define GIB (INT64_C(1) << 30)

// Each takes designated initializers that override its own.
#pragma GCC diagnostic ignored "-Woverride-init"
#define CLAIM(...)                                                                                 \
    (&(const struct claim){.meta = {.namespace = "ns", .name = "data", .uid = "new"},              \
                           .class_name = "fast",                                                   \
                           .requested_bytes = GIB,                                                 \
                           __VA_ARGS__})
// A retained PV, or a saved one, whose claim has gone.
#define PV(...)                                                                                    \
    (&(const struct pv){.meta.name = "vol",                                                        \
                        .handle = "vol",                                                           \
                        .phase = "Released",                                                       \
                        .class_name = "fast",                                                      \
                        .reclaim_policy = "Delete",                                                \
                        .capacity_bytes = GIB,                                                     \
                        .claim_namespace = "ns",                                                   \
                        .claim_name = "data",                                                      \
                        .claim_uid = "old",                                                        \
                        __VA_ARGS__})
#define VOLUME(...)                                                                                \
    (&(const struct record){                                                                       \
        .id = "vol", .bytes = GIB, .owner = {"ns", "data", NULL, "slow"}, __VA_ARGS__})
#define RESERVED .claim_uid = "new", .phase = "Available"

// The rules of each caller.
#define ADOPT                                                                                      \
    {                                                                                              \
        WAITING_CLAIM_TAKES, .may_redirect_pv = true                                               \
    }
#define ADOPT_LOST                                                                                 \
    {                                                                                              \
        WAITING_CLAIM_TAKES, .may_redirect_pv = true, .may_grow = true                             \
    }
#define IMPORT                                                                                     \
    {                                                                                              \
        WAITING_CLAIM_REFUSED                                                                      \
    }
#define MIGRATE                                                                                    \
    {                                                                                              \
        WAITING_CLAIM_TAKES_UNLESS_SOURCED                                                         \
    }
#define DAEMON                                                                                     \
    {                                                                                              \
        WAITING_CLAIM_TAKES_IF_ASKING, .may_redirect_pv = true, .may_grow = true                   \
    }
#define AUTOMATIC                                                                                  \
    {                                                                                              \
        WAITING_CLAIM_TAKES_AUTOMATICALLY, .may_redirect_pv = true, .may_grow = true               \
    }
#define SEVERAL                                                                                    \
    {                                                                                              \
        WAITING_CLAIM_TAKES_AUTOMATICALLY, .may_redirect_pv = true, .is_one_of_several = true      \
    }

// clang-format off
static const struct row {
    const char *name;
    struct adoption adoption;
    enum adoption_step step;
} rows[] = {
    {"the claim comes first",
     {VOLUME(), ADOPT},
     ADOPTION_CREATE_CLAIM},
    {"the claim comes before an old PV is redirected",
     {VOLUME(), ADOPT, NULL, PV()},
     ADOPTION_CREATE_CLAIM},
    {"a retained volume's old PV gets that policy before a claim can bind it",
     {VOLUME(.retained = true), ADOPT, NULL, PV()},
     ADOPTION_RETAIN_PV},
    {"then the claim comes",
     {VOLUME(.retained = true), ADOPT, NULL, PV(.reclaim_policy = "Retain")},
     ADOPTION_CREATE_CLAIM},
    {"the PV follows the claim",
     {VOLUME(), ADOPT, CLAIM()},
     ADOPTION_CREATE_PV},
    {"a claim that has lost its PV gets another",
     {VOLUME(), ADOPT, CLAIM(.pv_name = "vol")},
     ADOPTION_CREATE_PV},
    {"a reserved PV leaves the rest to Kubernetes",
     {VOLUME(), ADOPT, CLAIM(), PV(RESERVED), CLAIM()},
     ADOPTION_AWAIT_BINDING},

    {"a claim that is being deleted gets nothing",
     {VOLUME(), ADOPT, CLAIM(.meta.terminating = true), PV()},
     ADOPTION_CLAIM_IS_DELETED},
    {"a claim keeps the volume that it has",
     {VOLUME(), ADOPT, CLAIM(.pv_name = "other")},
     ADOPTION_CLAIM_HAS_VOLUME},
    {"another volumeMode is refused before the PV is changed",
     {VOLUME(.block = true), ADOPT, CLAIM(), PV()},
     ADOPTION_OTHER_VOLUME_MODE},
    {"another volumeMode is refused before the volume grows",
     {VOLUME(.bytes = 1), ADOPT_LOST, CLAIM(.volume_mode = "Block")},
     ADOPTION_OTHER_VOLUME_MODE},
    {"a lost volume grows for its claim",
     {VOLUME(.bytes = 1), ADOPT_LOST, CLAIM()},
     ADOPTION_GROW_VOLUME},
    {"another volume does not",
     {VOLUME(.bytes = 1), ADOPT, CLAIM()},
     ADOPTION_VOLUME_TOO_SMALL},
    {"no volume grows for a claim that names it",
     {VOLUME(.bytes = 1), ADOPT_LOST, CLAIM(.pv_name = "vol")},
     ADOPTION_VOLUME_TOO_SMALL},

    {"a person may give a volume to a claim that has a source",
     {VOLUME(), ADOPT, CLAIM(.source_kind = "VolumeSnapshot")},
     ADOPTION_CREATE_PV},
    {"an import takes no claim that it has not made",
     {VOLUME(), IMPORT, CLAIM()},
     ADOPTION_CLAIM_EXISTS},
    {"an import goes on with its own claim",
     {VOLUME(), IMPORT, CLAIM(.pv_name = "vol")},
     ADOPTION_CREATE_PV},
    {"a migration takes a claim that was made again",
     {VOLUME(), MIGRATE, CLAIM()},
     ADOPTION_CREATE_PV},
    {"a migration leaves a restore alone",
     {VOLUME(), MIGRATE, CLAIM(.source_kind = "VolumeSnapshot")},
     ADOPTION_CLAIM_WANTS_OTHER_DATA},
    {"a migration leaves a claim that asks to start empty",
     {VOLUME(), MIGRATE, CLAIM(.recovery = RECOVERY_START_EMPTY)},
     ADOPTION_CLAIM_WANTS_OTHER_DATA},
    {"a migration goes on with any claim that names the volume",
     {VOLUME(), MIGRATE, CLAIM(.pv_name = "vol", .recovery = RECOVERY_ADOPT)},
     ADOPTION_CREATE_PV},
    {"the daemon waits to be asked",
     {VOLUME(), DAEMON, CLAIM(), PV()},
     ADOPTION_CLAIM_HAS_NOT_ASKED},
    {"the annotation asks",
     {VOLUME(), DAEMON, CLAIM(.recovery = RECOVERY_ADOPT)},
     ADOPTION_CREATE_PV},
    {"a reserved PV asks",
     {VOLUME(), DAEMON, CLAIM(), PV(.claim_uid = NULL)},
     ADOPTION_REDIRECT_PV},
    {"a PV reserved for another name does not ask",
     {VOLUME(), DAEMON, CLAIM(), PV(.claim_uid = NULL, .claim_name = "other")},
     ADOPTION_CLAIM_HAS_NOT_ASKED},
    {"autoAdopt needs no asking",
     {VOLUME(), AUTOMATIC, CLAIM()},
     ADOPTION_CREATE_PV},
    {"autoAdopt leaves a restore to a person",
     {VOLUME(), AUTOMATIC, CLAIM(.source_kind = "VolumeSnapshot")},
     ADOPTION_CLAIM_HAS_NOT_ASKED},
    {"a person chooses among several volumes",
     {VOLUME(), SEVERAL, CLAIM()},
     ADOPTION_SEVERAL_VOLUMES},
    {"a reserved PV is such a choice",
     {VOLUME(), SEVERAL, CLAIM(), PV(RESERVED)},
     ADOPTION_AWAIT_BINDING},

    {"a released PV is redirected",
     {VOLUME(), ADOPT, CLAIM(), PV()},
     ADOPTION_REDIRECT_PV},
    {"a reserved PV follows the volume's growth",
     {VOLUME(), ADOPT, CLAIM(), PV(RESERVED, .capacity_bytes = 1)},
     ADOPTION_REDIRECT_PV},
    {"a reserved PV gets the claim's class",
     {VOLUME(), ADOPT, CLAIM(.beta_class_name = "old"), PV(RESERVED)},
     ADOPTION_REDIRECT_PV},
    {"a claim without a class leaves the PV's",
     {VOLUME(), ADOPT, CLAIM(.class_name = NULL), PV(RESERVED)},
     ADOPTION_AWAIT_BINDING},
    {"a retained volume's PV gets policy Retain, even once bound",
     {VOLUME(.retained = true), ADOPT, CLAIM(), PV(.claim_uid = "new", .phase = "Bound")},
     ADOPTION_REDIRECT_PV},
    {"a PV is not taken from a claim that waits for it",
     {VOLUME(), ADOPT, CLAIM(), PV(.claim_name = "b"), CLAIM(.meta.name = "b")},
     ADOPTION_PV_AWAITS_OTHER_CLAIM},
    {"a PV is not taken from a claim that names it",
     {VOLUME(), ADOPT, NULL, PV(.claim_name = "b"), CLAIM(.meta.name = "b", .pv_name = "vol")},
     ADOPTION_PV_AWAITS_OTHER_CLAIM},
    {"a PV is taken from a claim that has bound elsewhere",
     {VOLUME(), ADOPT, CLAIM(), PV(.claim_name = "b"), CLAIM(.meta.name = "b", .pv_name = "x")},
     ADOPTION_REDIRECT_PV},
    {"a bound PV is not redirected before its release",
     {VOLUME(), AUTOMATIC, CLAIM(), PV(.phase = "Bound")},
     ADOPTION_PV_IS_TAKEN},
    {"another volume's PV is never changed",
     {VOLUME(), ADOPT, CLAIM(), PV(RESERVED, .handle = "other")},
     ADOPTION_PV_IS_TAKEN},
    {"a PV that is being deleted is not redirected",
     {VOLUME(), ADOPT, NULL, PV(.meta.terminating = true)},
     ADOPTION_PV_IS_DELETED},
    {"a migration redirects no PV",
     {VOLUME(), MIGRATE, CLAIM(), PV()},
     ADOPTION_PV_IS_TAKEN},
    {"a migration goes on with a PV that is reserved by name",
     {VOLUME(), MIGRATE, NULL, PV(.claim_uid = NULL)},
     ADOPTION_CREATE_CLAIM},
    {"a migration leaves that PV as it is",
     {VOLUME(), MIGRATE, CLAIM(), PV(.claim_uid = NULL)},
     ADOPTION_AWAIT_BINDING},
};
// clang-format on

static void check_row(void **state)
{
    const struct row *row = *state;
    assert_int_equal(adoption_next(&row->adoption), row->step);
}

static const char *policy_of(struct arena *arena, const struct record *volume,
                             const struct storage_class *class)
{
    const struct adoption adoption = {volume, ADOPT, CLAIM()};
    return json_get_string(adoption_pv_body(arena, &adoption, "store", class),
                           "spec.persistentVolumeReclaimPolicy");
}

static void a_new_pv_erases_only_if_its_class_does_and_the_old_one_did(void **state)
{
    auto_arena struct arena arena = {0};
    const struct storage_class erasing = {.reclaim_policy = "Delete"};
    assert_string_equal(policy_of(&arena, VOLUME(), &erasing), "Delete");
    assert_string_equal(policy_of(&arena, VOLUME(.retained = true), &erasing), "Retain");
    assert_string_equal(policy_of(&arena, VOLUME(), NULL), "Retain");
}

static void a_patch_reserves_by_uid_and_never_sets_policy_delete(void **state)
{
    auto_arena struct arena arena = {0};
    struct adoption adoption = {VOLUME(), ADOPT, CLAIM(), PV(.reclaim_policy = "Retain")};
    const struct json *patch = adoption_pv_patch(&arena, &adoption);
    assert_string_equal(json_get_string(patch, "spec.claimRef.uid"), "new");
    assert_string_equal(json_get_string(patch, "spec.storageClassName"), "fast");
    assert_null(json_get(patch, "spec.persistentVolumeReclaimPolicy"));
    adoption.volume = VOLUME(.retained = true);
    assert_string_equal(
        json_get_string(adoption_pv_patch(&arena, &adoption), "spec.persistentVolumeReclaimPolicy"),
        "Retain");
}

int main(void)
{
    enum { OTHERS = 2 };
    struct CMUnitTest tests[OTHERS + ARRAY_LEN(rows)] = {
        cmocka_unit_test(a_new_pv_erases_only_if_its_class_does_and_the_old_one_did),
        cmocka_unit_test(a_patch_reserves_by_uid_and_never_sets_policy_delete),
    };
    for (size_t i = 0; i < ARRAY_LEN(rows); i++)
        tests[OTHERS + i] =
            (struct CMUnitTest){rows[i].name, check_row, .initial_state = (void *)&rows[i]};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
