// What a real API server of today never sends, but an older one may.
#include "controllers/view.h"
#include "unit.h"

static void a_claim_with_only_the_older_source_field_is_still_a_restore(void **state)
{
    auto_arena struct arena arena = {0};
    auto_free struct claim *claim = (struct claim *)kube_object_decode(
        &claim_kind,
        json_build(&arena, "{metadata: {name: data}, spec: {dataSource: {apiGroup: "
                           "snapshot.storage.k8s.io, kind: VolumeSnapshot, name: a}}}"));
    assert_true(claim_restores_snapshot(claim));
    assert_string_equal(claim->source_name, "a");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_claim_with_only_the_older_source_field_is_still_a_restore),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
