// Runs every reconciler's table; rows.h says how to add a row. With arguments, it runs the rows
// whose "table: name" starts with one of them.
//
// wrap: runner_enqueue runner_retry_now volume_check health_fault health_is_fresh volumes_busy
// wrap: volumes_find volumes_next volumes_select volumes_is_unreadable volumes_largest pool_space
// wrap: volumes_why_size_unenforced pool_shares_blocks pool_is_sweeping pool_audit_is_due
// wrap: pool_is_taking_space volumes_pruning_answer pool_space_is_fresh volume_room_to_grow
// wrap: volumes_kept_predecessor volumes_is_away volumes_absent_claim volumes_absent_claims
// wrap: volumes_pool_of volumes_pool_for volumes_unlisted_pool
#include "step_text.h"
#include "unit.h"
#include "world.h"

extern const struct table provision_table, reclaim_table, expand_table, capacity_table,
    node_label_table, lost_claims_table, retention_table, abandoned_table, hostpath_content_table,
    snapshot_table, content_table, source_claim_table, schedule_table, description_table,
    hostpath_group_table, group_snapshot_table, group_content_table, member_table,
    member_content_table, group_schedule_table;

static const struct table *const tables[] = {
    &provision_table,        &reclaim_table,     &expand_table,         &capacity_table,
    &node_label_table,       &lost_claims_table, &retention_table,      &abandoned_table,
    &hostpath_content_table, &snapshot_table,    &content_table,        &source_claim_table,
    &schedule_table,         &description_table, &hostpath_group_table, &group_snapshot_table,
    &group_content_table};
_Static_assert(ARRAY_LEN(tables) == RECONCILER_COUNT, "each reconciler needs a table");
// The rows about groups, for reconcilers that have a table above.
static const struct table *const group_tables[] = {&member_table, &member_content_table,
                                                   &group_schedule_table};

static const struct table *table_at(size_t index)
{
    return index < ARRAY_LEN(tables) ? tables[index] : group_tables[index - ARRAY_LEN(tables)];
}

struct table_row {
    const struct table *table;
    const struct row *row;
};

static void check_row(void **state)
{
    const struct table_row *test = *state;
    static struct world world;
    world_build(&world, test->table, test->row->world);
    struct step step = reconcile(&world.view, test->table->reconciler, &world.ctx);
    const char *text = step_text(&world.arena, &step);
    if (!step_text_matches(text, test->row->step))
        fail_msg("\nexpected: %s\n   found: %s", test->row->step, text);
    world_free(&world);
}

static bool is_selected(const char *name, char **prefixes)
{
    for (char **prefix = prefixes; *prefix; prefix++)
        if (str_after(name, *prefix))
            return true;
    return !*prefixes;
}

int main(int argc, char **argv)
{
    auto_arena struct arena arena = {0};
    size_t most = 0, count = 0;
    for (size_t i = 0; i < ARRAY_LEN(tables) + ARRAY_LEN(group_tables); i++)
        most += table_at(i)->count;
    struct CMUnitTest *tests = arena_alloc(&arena, most * sizeof *tests);
    for (size_t i = 0; i < ARRAY_LEN(tables) + ARRAY_LEN(group_tables); i++) {
        const struct table *table = table_at(i);
        for (const struct row *row = table->rows; row < table->rows + table->count; row++) {
            const char *name = str_join(&arena, table->name, ": ", row->name, NULL);
            struct table_row *test = ARENA_NEW(&arena, struct table_row);
            *test = (struct table_row){table, row};
            if (is_selected(name, argv + 1))
                tests[count++] = (struct CMUnitTest){name, check_row, .initial_state = test};
        }
    }
    return _cmocka_run_group_tests("reconcilers", tests, count, NULL, NULL) != 0;
}
