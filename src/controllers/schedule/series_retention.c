// Which of a schedule's snapshots stay: the newest `keep`, and the last one of each of the newest
// days, weeks and months that have any.
//
// The series is in the store's order, and a snapshot's time only says which period it belongs to.
// A clock that was set back visits a period again. The period still counts once, and keeps the last
// snapshot of its first visit and of its latest. So the wrong date displaces no true one, and a
// clock that falls back to 1970 at every boot uses up one day, one week and one month.
#include "controllers/schedule/series.h"

struct kept_period {
    int64_t number;
    struct series_member *first_visit;
};

static void mark_periods(struct series *series, enum period period)
{
    struct kept_period *kept = arena_alloc(series->ctx->arena, series->ready_count * sizeof *kept);
    size_t kept_count = 0;
    int64_t next_number = INT64_MIN;
    for (size_t i = series->ready_count; i-- > 0;) {
        struct series_member *member = &series->ready[i];
        int64_t number = period_number(period, member->snapshot->due_ns);
        if (number == next_number)
            continue;
        next_number = number;
        size_t match = 0;
        while (match < kept_count && kept[match].number != number)
            match++;
        if (match < kept_count) {
            kept[match].first_visit = member;
        } else if (kept_count < series->timetable.keep_periods[period]) {
            kept[kept_count++] = (struct kept_period){number, member};
            member->is_long_term = true;
        }
    }
    for (size_t i = 0; i < kept_count; i++)
        kept[i].first_visit->is_long_term = true;
}

void series_mark_long_term(struct series *series)
{
    for (enum period period = 0; period < PERIODS; period++)
        if (series->timetable.keep_periods[period])
            mark_periods(series, period);
}

const struct snapshot *series_surplus(const struct series *series)
{
    if (series->outdated_unready)
        return series->outdated_unready;
    size_t keep = series->timetable.keep;
    for (size_t i = 0; i < series->ready_count; i++)
        if (!series->ready[i].is_long_term &&
            !(series->lacks_class && series->ready[i].snapshot->long_term_claim_uid) &&
            series_count_stand_ins(series, i, i, keep) == keep)
            return series->ready[i].snapshot;
    return NULL;
}

// An older release knows only `keep`, and after an OS rollback would prune whatever else has the
// schedule's label. It knows no groups. The newest snapshot's periods have not ended yet.
struct step series_relabel_long_term(const struct series *series)
{
    const struct reconcile_context *ctx = series->ctx;
    for (size_t i = 0; !series->group && i + 1 < series->ready_count; i++) {
        const struct snapshot *snapshot = series->ready[i].snapshot;
        if (series->ready[i].is_long_term && snapshot->schedule_claim_uid)
            return step_patch(ctx, &series->view->caches[SNAPSHOTS], &snapshot->meta,
                              json_build(ctx->arena, "{metadata: {labels: {%s: null, %s: %s}}}",
                                         SCHEDULE_CLAIM_LABEL, SCHEDULE_LONG_TERM_LABEL,
                                         snapshot->schedule_claim_uid));
    }
    return step_done();
}
