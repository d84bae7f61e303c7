#include "volume/sequence.h"

#include <inttypes.h>
#include <pthread.h>
#include <string.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"

// A line "SEQUENCE ID" for each snapshot whose record has no sequence.
#define ASSUMED_FILE "snapshot-order"
enum { MOST_ASSUMED_BYTES = 16 << 20 };

// The number is also at least the time in milliseconds, so that a restart does not hand out those
// of deleted items again.
void sequence_stamp(struct volumes *volumes, struct record *record)
{
    record->created_ns = clock_wall_ns();
    int64_t now_ms = record->created_ns / NS_PER_MS, last = volumes->last_sequence;
    do
        record->sequence = now_ms > last ? now_ms : last + 1;
    while (!atomic_compare_exchange_weak(&volumes->last_sequence, &last, record->sequence));
}

// A hand-edited number must not make the next one overflow.
void sequence_note(struct volumes *volumes, int64_t sequence)
{
    if (sequence > volumes->last_sequence && sequence < INT64_MAX / 2)
        volumes->last_sequence = sequence;
}

void sequence_read_assumed(const struct store *store, struct buf *ret_text)
{
    struct err err;
    int r = file_read(store->root_fd, ASSUMED_FILE, MOST_ASSUMED_BYTES, ret_text, &err);
    if (r < 0 && r != -ENOENT)
        log_warn("an older release's snapshots count as the newest: %s", err.msg);
}

static void enter_assumed(struct volumes *volumes, struct buf *text)
{
    for (char *rest = text->data, *line, *id; (line = strsep(&rest, "\n"));) {
        int64_t sequence = strtoll(line, &id, 10);
        struct item *item = *id == ' ' ? item_find(volumes, ITEM_SNAPSHOT, id + 1) : NULL;
        if (item)
            item->record->assumed_sequence = sequence;
    }
}

// A snapshot that has no number and is not in the file was made by an older release since this one
// last made any: before an upgrade, or during an OS rollback. So it is newer than all the rest.
void sequence_load(struct volumes *volumes, struct buf *assumed)
{
    enter_assumed(volumes, assumed);
    for (int kind = 0; kind < ITEM_KINDS; kind++)
        MAP_FOREACH (const struct item, item, &volumes->items[kind])
            sequence_note(volumes, record_sequence(item->record));
    auto_buf struct buf text = {0};
    int64_t above_all = volumes->last_sequence + 1;
    MAP_FOREACH (struct item, item, &volumes->items[ITEM_SNAPSHOT]) {
        struct record *snapshot = item->record;
        if (!record_sequence(snapshot)) {
            snapshot->assumed_sequence = above_all;
            volumes->last_sequence = above_all;
        }
        if (!snapshot->sequence)
            buf_printf(&text, "%" PRId64 " %s\n", snapshot->assumed_sequence, snapshot->id);
    }
    if (volumes->last_sequence == above_all)
        volumes->unsaved_order = buf_take(&text);
}

int sequence_save_assumed(struct volumes *volumes, struct err *err)
{
    static pthread_mutex_t saving = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&saving);
    char *text = volumes->unsaved_order;
    int r = text
                ? file_replace(volumes->pools->store.root_fd, ASSUMED_FILE, text, strlen(text), err)
                : 0;
    if (r == 0) {
        free(text);
        volumes->unsaved_order = NULL;
    }
    pthread_mutex_unlock(&saving);
    return r;
}

static int oldest_first(const void *a, const void *b)
{
    return record_compare_age(*(const struct record *const *)a, *(const struct record *const *)b);
}

const struct record **volumes_snapshots_of(const struct volumes *volumes, const char *volume_id,
                                           struct arena *arena)
{
    size_t count = 0;
    INDEXED_ITEM_FOREACH (item, volumes, BY_SOURCE, volume_id)
        count++;
    const struct record **snapshots = arena_alloc(arena, (count + 1) * sizeof *snapshots);
    const struct record **next = snapshots;
    INDEXED_ITEM_FOREACH (item, volumes, BY_SOURCE, volume_id)
        *next++ = item->record;
    qsort(snapshots, count, sizeof *snapshots, oldest_first);
    return snapshots;
}

const struct record **pool_snapshots_of(const struct pool *pool, const char *volume_id,
                                        struct arena *arena)
{
    const struct record **all = volumes_snapshots_of(pool->volumes, volume_id, arena), **end = all;
    for (const struct record **each = all; *each; each++)
        if (volumes_pool_of(pool->volumes, *each) == pool)
            *end++ = *each;
    *end = NULL;
    return all;
}

const struct record *volumes_newest_snapshot(const struct volumes *volumes, const char *volume_id)
{
    const struct record *newest = NULL;
    INDEXED_ITEM_FOREACH (item, volumes, BY_SOURCE, volume_id)
        if (!newest || record_compare_age(item->record, newest) > 0)
            newest = item->record;
    return newest;
}
