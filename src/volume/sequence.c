#include "volume/sequence.h"

#include "base/clock.h"

// The number is also at least the time in milliseconds. After an OS rollback an older release makes
// items without one, and their times then place them among the rest.
void sequence_stamp(struct volumes *volumes, struct record *record)
{
    record->created_ns = clock_wall_ns();
    int64_t now_ms = record->created_ns / NS_PER_MS, last = volumes->last_sequence;
    do
        record->sequence = now_ms > last ? now_ms : last + 1;
    while (!atomic_compare_exchange_weak(&volumes->last_sequence, &last, record->sequence));
}

void sequence_note(struct volumes *volumes, const struct record *record)
{
    // A hand-edited record must not make the next number overflow.
    int64_t sequence = record_sequence(record);
    if (sequence > volumes->last_sequence && sequence < INT64_MAX / 2)
        volumes->last_sequence = sequence;
}

static int oldest_first(const void *a, const void *b)
{
    return record_compare_age(*(const struct record *const *)a, *(const struct record *const *)b);
}

const struct record **volumes_snapshots_of(const struct volumes *volumes, const char *volume_id,
                                           struct arena *arena)
{
    size_t count = 0;
    GROUP_FOREACH (item, volumes, BY_SOURCE, volume_id)
        count++;
    const struct record **snapshots = arena_alloc(arena, (count + 1) * sizeof *snapshots);
    const struct record **next = snapshots;
    GROUP_FOREACH (item, volumes, BY_SOURCE, volume_id)
        *next++ = item->record;
    qsort(snapshots, count, sizeof *snapshots, oldest_first);
    return snapshots;
}

const struct record *volumes_newest_snapshot(const struct volumes *volumes, const char *volume_id)
{
    const struct record *newest = NULL;
    GROUP_FOREACH (item, volumes, BY_SOURCE, volume_id)
        if (!newest || record_compare_age(item->record, newest) > 0)
            newest = item->record;
    return newest;
}
