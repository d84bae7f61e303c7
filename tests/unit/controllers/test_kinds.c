// What is kept of objects that an older API server sends, or that a tenant has made huge.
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

static void only_the_start_of_a_huge_annotation_is_kept(void **state)
{
    auto_arena struct arena arena = {0};
    auto_buf struct buf huge = {0};
    while (huge.length < 250 * 1000)
        buf_add_text(&huge, "€");
    auto_free struct claim *claim = (struct claim *)kube_object_decode(
        &claim_kind,
        json_build(&arena, "{metadata: {name: data, annotations: {%s: %s, %s: %s}}}",
                   SCHEDULE_INTERVAL_ANNOTATION, huge.data, RECOVERY_ANNOTATION, huge.data));
    assert_int_equal(strlen(claim->schedule.interval), 318);
    assert_int_equal(strlen(claim->recovery), 318);
    assert_true(strlen(claim->annotations) < 100);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_claim_with_only_the_older_source_field_is_still_a_restore),
        cmocka_unit_test(only_the_start_of_a_huge_annotation_is_kept),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
