// An audit first has every directory volume measured afresh, since what is owed rests on that. A
// worker then takes in the items one by one: volumes first, and then snapshots from the newest to
// the oldest. What a snapshot adds to those before it is what it holds. The snapshots that a
// question is about come last of all, so that what they add is exactly what erasing them frees.
#include "volume/audit.h"

#include <sys/param.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/str.h"
#include "base/waiters.h"
#include "tree/copy/file_copy.h"
#include "volume/backend/backend.h"
#include "volume/space.h"
#include "volume/state.h"
#include "volume/unshared.h"
#include "volume/usage.h"

enum { REST_FACTOR = 10, LEAST_SNAPSHOT_BYTES = 4096 };

struct snapshot_holdings {
    int64_t held_bytes; // of a snapshot
    // Of a volume.
    struct pruning_answer answer;
    uint64_t question_hash, snapshots_hash;
};

struct audit_waiter {
    struct volume_waiter waiter;
    const struct err *err; // the audit's
};

struct entry {
    const struct store *store;
    struct record record;
    bool in_question;
    int64_t held_bytes; // negative if its data has gone
};

struct audit {
    struct volumes *volumes;
    const struct pool *pool;
    struct disk *disk;
    struct arena arena;
    struct pruning_question question; // without a volume if there is none
    struct list waiters;
    struct list_link link;
    int64_t started_ms;

    struct job job;
    struct entry *entries;
    size_t count;
    struct pruning_answer answer;
    uint64_t snapshots_hash;
    bool was_sweeping;
    struct err err;
};

static uint64_t hash_of_question(const struct pruning_question *question)
{
    uint64_t hash = question->for_next_snapshot;
    for (const char *const *id = question->snapshot_ids; *id; id++)
        hash += str_hash(*id);
    return hash;
}

static uint64_t hash_of_snapshots(const struct volumes *volumes, const char *const *volume_ids)
{
    uint64_t hash = 0;
    for (; volume_ids && *volume_ids; volume_ids++)
        INDEXED_ITEM_FOREACH (item, volumes, BY_SOURCE, *volume_ids)
            hash += str_hash(item->record->id);
    return hash;
}

// NULL if it has gone.
static const struct entry *entry_of_volume(const struct audit *audit, const char *id)
{
    for (const struct entry *each = audit->entries; each < audit->entries + audit->count; each++)
        if (each->record.kind == ITEM_VOLUME && str_eq(each->record.id, id))
            return each;
    return NULL;
}

static const struct entry *newest_snapshot_of(const struct audit *audit, const char *volume_id)
{
    const struct entry *newest = NULL;
    for (const struct entry *each = audit->entries; each < audit->entries + audit->count; each++)
        if (each->record.kind == ITEM_SNAPSHOT && str_eq(each->record.source_id, volume_id) &&
            (!newest || record_compare_age(&each->record, &newest->record) > 0))
            newest = each;
    return newest;
}

static int measure_next_snapshot(struct audit *audit, const char *volume_id, bool reflinks,
                                 struct err *err)
{
    const struct entry *volume = entry_of_volume(audit, volume_id);
    const struct entry *previous = newest_snapshot_of(audit, volume_id);
    if (!volume)
        return err_set(err, -ENOENT, "volume %s has gone", volume_id);
    auto_close int source_fd = store_open_data(volume->store, &volume->record, O_RDONLY, err);
    if (source_fd < 0)
        return source_fd;
    const struct backend *backend = backend_of(&volume->record);
    auto_close int previous_fd =
        previous && backend->links_to_previous && previous->store == volume->store
            ? store_open_data(previous->store, &previous->record, O_RDONLY, err)
            : -1;
    int64_t bytes =
        backend->is_preallocated && reflinks && audit->volumes->options.overcommit
            ? 0
            : capture_measure(backend->capture_method(source_fd, source_fd), source_fd,
                              previous_fd < 0 ? -1 : previous_fd, volume->store->opening_id,
                              reflinks, &audit->volumes->stopping, err);
    audit->answer.needed_bytes += bytes > LEAST_SNAPSHOT_BYTES ? bytes : LEAST_SNAPSHOT_BYTES;
    return bytes < 0 ? (int)bytes : 0;
}

static int answer_question(struct audit *audit, struct err *err)
{
    for (const struct entry *each = audit->entries; each < audit->entries + audit->count; each++)
        if (each->in_question && each->held_bytes >= 0)
            audit->answer.freed_bytes +=
                each->held_bytes +
                (audit->volumes->options.overcommit ? 0 : each->record.shared_bytes);
    bool reflinks = tree_can_reflink(audit->disk->facts.fd);
    int64_t rewritten = 0, available = 0;
    for (const char *const *id = audit->question.volume_ids; *id; id++) {
        const struct entry *newest = newest_snapshot_of(audit, *id);
        if (newest && newest->held_bytes > 0) {
            rewritten += newest->held_bytes;
            available = MAX(available, newest->record.available_bytes);
        }
        if (audit->question.for_next_snapshot &&
            measure_next_snapshot(audit, *id, reflinks, err) < 0)
            return err_code(err);
    }
    if (reflinks && available > 0 && rewritten > available)
        audit->answer.overdraft_bytes = rewritten;
    return 0;
}

static int measure_holdings(struct audit *audit, struct err *err)
{
    auto_unshared_count struct unshared_count count = unshared_count_begin(audit->disk);
    for (struct entry *each = audit->entries; each < audit->entries + audit->count; each++) {
        // No snapshot has a hard link to a volume's file.
        if (count.sharing == SHARING_HARD_LINKS && each->record.kind == ITEM_VOLUME)
            continue;
        auto_close int fd = store_open_data(each->store, &each->record, O_RDONLY, err);
        each->held_bytes = fd < 0 ? fd : unshared_count_add(&count, fd, err);
        if (each->held_bytes < 0 && each->held_bytes != -EUCLEAN && each->held_bytes != -ENOENT)
            return err_wrap(err, "measure %s %s", item_kind_name(each->record.kind),
                            each->record.id);
    }
    return audit->question.volume_ids ? answer_question(audit, err) : 0;
}

static void audit_run(struct job *job)
{
    struct audit *audit = CONTAINER_OF(job, struct audit, job);
    struct err err;
    if (audit->count > 0 && measure_holdings(audit, &err) < 0)
        audit->err = err;
}

static struct snapshot_holdings *holdings_of(struct volumes *volumes, enum item_kind kind,
                                             const char *id)
{
    struct item *item = item_find(volumes, kind, id);
    if (item && !item->holdings)
        item->holdings = xzalloc(sizeof *item->holdings);
    return item ? item->holdings : NULL;
}

static void keep_answer(const struct audit *audit)
{
    struct volumes *volumes = audit->volumes;
    const char *const *ids = audit->question.volume_ids;
    struct snapshot_holdings *holdings = holdings_of(volumes, ITEM_VOLUME, ids[0]);
    if (!holdings)
        return;
    struct pruning_answer answer = audit->answer;
    answer.measured_ms = clock_steady_ms();
    bool is_undisturbed = holdings->answer.measured_ms && !audit->was_sweeping &&
                          holdings->snapshots_hash == audit->snapshots_hash &&
                          audit->snapshots_hash == hash_of_snapshots(volumes, ids);
    answer.settled_ms = is_undisturbed ? holdings->answer.settled_ms
                                       : answer.measured_ms + disk_settling_ms(audit->disk);
    // The free space was read early in the audit. If the space settled only after that, the figure
    // may lack erased data, so the answer must not count as measured after the settling.
    if (answer.settled_ms > audit->started_ms && answer.settled_ms <= answer.measured_ms)
        answer.settled_ms = answer.measured_ms + 1;
    *holdings = (struct snapshot_holdings){.answer = answer,
                                           .question_hash = hash_of_question(&audit->question),
                                           .snapshots_hash = audit->snapshots_hash};
}

static void keep_results(const struct audit *audit)
{
    for (const struct entry *each = audit->entries; each < audit->entries + audit->count; each++) {
        struct snapshot_holdings *holdings =
            each->record.kind == ITEM_SNAPSHOT
                ? holdings_of(audit->volumes, ITEM_SNAPSHOT, each->record.id)
                : NULL;
        if (holdings)
            holdings->held_bytes = each->held_bytes > 0 ? each->held_bytes : 0;
    }
    if (audit->question.volume_ids)
        keep_answer(audit);
}

static void audit_start(struct audit *audit);

static void audit_done(struct job *job)
{
    struct audit *audit = CONTAINER_OF(job, struct audit, job);
    struct disk_audits *state = &audit->disk->audits;
    int64_t now_ms = clock_steady_ms();
    state->rested_ms = now_ms + (now_ms - audit->started_ms) * REST_FACTOR;
    if (!audit->err.code)
        keep_results(audit);
    list_remove(&state->queue, &audit->link);
    if (state->queue.first)
        audit_start(LIST_FIRST(&state->queue, struct audit));
    waiters_answer(&audit->waiters);
    arena_free(&audit->arena);
    free(audit);
}

static int in_order_of_taking(const void *first, const void *second)
{
    const struct entry *a = first, *b = second;
    if (a->record.kind != b->record.kind)
        return a->record.kind == ITEM_VOLUME ? -1 : 1;
    if (a->in_question != b->in_question)
        return a->in_question ? 1 : -1;
    return record_compare_age(&b->record, &a->record);
}

static void list_entries(struct audit *audit)
{
    const struct map *items = audit->volumes->items;
    if (items[ITEM_SNAPSHOT].count == 0)
        return;
    audit->entries =
        arena_alloc(&audit->arena, (items[ITEM_VOLUME].count + items[ITEM_SNAPSHOT].count) *
                                       sizeof *audit->entries);
    for (int kind = 0; kind < ITEM_KINDS; kind++)
        MAP_FOREACH (const struct item, item, &items[kind])
            if (item->pool->disk == audit->disk && pool_is_present(item->pool))
                audit->entries[audit->count++] = (struct entry){
                    .store = &item->pool->store,
                    .record = record_copy(&audit->arena, item->record),
                    .in_question = kind == ITEM_SNAPSHOT &&
                                   strv_contains(audit->question.snapshot_ids, item->record->id)};
    qsort(audit->entries, audit->count, sizeof *audit->entries, in_order_of_taking);
}

// Snapshots are pruned on this answer, so the free space has just been read.
static void start_worker(void *context)
{
    struct audit *audit = context;
    struct volumes *volumes = audit->volumes;
    struct volumes_space space = disk_space(audit->disk);
    audit->disk->audits.found_no_room = space.has_no_room;
    audit->answer.spare_bytes = space.spare_bytes;
    audit->was_sweeping = pool_is_sweeping(audit->pool);
    audit->snapshots_hash = hash_of_snapshots(volumes, audit->question.volume_ids);
    list_entries(audit);
    audit->job = (struct job){.run = audit_run, .done = audit_done};
    jobs_submit(audit->disk->jobs, JOB_AUDIT, &audit->job);
}

static void on_volumes_measured(void *context, const struct err *err)
{
    struct audit *audit = context;
    // With a stale figure for what is owed, the answer would be an estimate.
    if (err && audit->question.volume_ids)
        audit->err = *err;
    free_space_refresh(audit->disk, start_worker, audit);
}

static void audit_start(struct audit *audit)
{
    audit->started_ms = clock_steady_ms();
    usage_measure_all(audit->disk, on_volumes_measured, audit);
}

static struct audit *audit_new(struct pool *pool, const struct pruning_question *question)
{
    struct audit *audit = xzalloc(sizeof *audit);
    audit->volumes = pool->volumes;
    audit->pool = pool;
    audit->disk = pool->disk;
    if (question)
        audit->question = (struct pruning_question){
            strv_copy(&audit->arena, question->volume_ids),
            strv_copy(&audit->arena, question->snapshot_ids), question->for_next_snapshot};
    return audit;
}

static void tell_waiter(void *context)
{
    auto_free struct audit_waiter *each = context;
    if (each->waiter.done)
        each->waiter.done(each->waiter.context, NULL, each->err->code ? each->err : NULL);
}

void pool_audit(struct pool *pool, const struct pruning_question *question,
                struct volume_waiter waiter)
{
    struct list *queue = &pool->disk->audits.queue;
    // Without a question, any audit that has not begun will do.
    bool is_idle = !queue->first, joins = !question && queue->first != queue->last;
    struct audit *audit = joins ? LIST_OWNER(queue->last, struct audit) : audit_new(pool, question);
    struct audit_waiter *each = xmalloc(sizeof *each);
    *each = (struct audit_waiter){waiter, &audit->err};
    waiters_add(&audit->waiters, tell_waiter, each);
    if (!joins)
        list_append(queue, &audit->link);
    if (is_idle)
        audit_start(audit);
}

bool pool_audit_is_due(const struct pool *pool)
{
    const struct disk_audits *state = &pool->disk->audits;
    return !state->queue.first && clock_steady_ms() >= state->rested_ms;
}

bool pool_audit_found_no_room(const struct pool *pool)
{
    return pool->disk->audits.found_no_room;
}

const struct pruning_answer *volumes_pruning_answer(const struct volumes *volumes,
                                                    const struct pruning_question *question)
{
    const struct item *item = item_find(volumes, ITEM_VOLUME, question->volume_ids[0]);
    const struct snapshot_holdings *holdings = item ? item->holdings : NULL;
    bool fits = holdings && holdings->question_hash == hash_of_question(question) &&
                holdings->snapshots_hash == hash_of_snapshots(volumes, question->volume_ids);
    return fits ? &holdings->answer : NULL;
}

int64_t snapshot_held_bytes(const struct volumes *volumes, const char *id)
{
    const struct item *item = item_find(volumes, ITEM_SNAPSHOT, id);
    return item && item->holdings ? item->holdings->held_bytes : -1;
}
