// Which of a schedule's snapshots stay: the newest `keep`, and the last one of each of the newest
// days, weeks and months that have any.
//
// The series is in the store's order. A snapshot's time only says which period it belongs to, and
// each period counts once. So a clock that falls back to 1970 at every boot uses up one day, one
// week and one month, however often it does.
#include "controllers/schedule/series.h"

static void mark_periods(struct series *series, enum period period)
{
    int64_t *seen = arena_alloc(series->ctx->arena, series->ready_count * sizeof *seen);
    size_t seen_count = 0;
    for (size_t i = series->ready_count; i-- > 0;) {
        int64_t number = period_number(period, series->ready[i].snapshot->due_ns);
        size_t match = 0;
        while (match < seen_count && seen[match] != number)
            match++;
        if (match == seen_count && seen_count < series->timetable.keep_periods[period]) {
            seen[seen_count++] = number;
            series->ready[i].is_long_term = true;
        }
    }
}

void series_mark_long_term(struct series *series)
{
    for (enum period period = 0; period < PERIODS; period++)
        mark_periods(series, period);
}

const struct snapshot *series_surplus(const struct series *series)
{
    if (series->outdated_unready)
        return series->outdated_unready;
    for (size_t i = 0; i + series->timetable.keep < series->ready_count; i++)
        if (!series->ready[i].is_long_term)
            return series->ready[i].snapshot;
    return NULL;
}

// An older release knows only `keep`, and after an OS rollback would prune whatever else has the
// schedule's label.
struct step series_relabel_long_term(const struct series *series)
{
    const struct reconcile_context *ctx = series->ctx;
    for (size_t i = 0; i + series->timetable.keep < series->ready_count; i++) {
        const struct snapshot *snapshot = series->ready[i].snapshot;
        if (series->ready[i].is_long_term && snapshot->schedule_claim_uid)
            return step_patch(ctx, &series->view->caches[SNAPSHOTS], &snapshot->meta,
                              json_build(ctx->arena, "{metadata: {labels: {%s: null, %s: %s}}}",
                                         SCHEDULE_CLAIM_LABEL, SCHEDULE_LONG_TERM_LABEL,
                                         snapshot->schedule_claim_uid));
    }
    return step_done();
}
