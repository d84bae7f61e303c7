#include "tree/copy/ledger.h"

#include <fcntl.h>

#include "base/clock.h"

// Inodes are mostly met in the order of their numbers, so a few pages go a long way.
enum { MEMORY_KIB = 256 };

void ledger_init(struct ledger *ledger, int scratch_fd)
{
    ledger->notes = NOTES_OF(struct ledger_entry, scratch_fd, MEMORY_KIB);
    pthread_mutex_init(&ledger->lock, NULL);
}

void ledger_free(struct ledger *ledger)
{
    notes_free(&ledger->notes);
    pthread_mutex_destroy(&ledger->lock);
}

struct ledger_entry ledger_get(struct ledger *ledger, ino_t target)
{
    struct ledger_entry entry;
    pthread_mutex_lock(&ledger->lock);
    notes_get(&ledger->notes, target, &entry);
    pthread_mutex_unlock(&ledger->lock);
    return entry;
}

void ledger_put(struct ledger *ledger, ino_t target, const struct ledger_entry *entry)
{
    pthread_mutex_lock(&ledger->lock);
    notes_put(&ledger->notes, target, entry);
    pthread_mutex_unlock(&ledger->lock);
}

int ledger_check(struct ledger *ledger, struct err *err)
{
    pthread_mutex_lock(&ledger->lock);
    int r = notes_check(&ledger->notes, err);
    pthread_mutex_unlock(&ledger->lock);
    return r;
}

static bool has_writer(const struct inode *source, const struct tree_writers *writers)
{
    return S_ISREG(source->mode) && writers->includes &&
           writers->includes(writers->context, source->number);
}

// The kernel stamps files from a clock that ticks every 10 ms or less, and some filesystems keep
// whole seconds. Two changes within one tick get the same ctime.
static int64_t ctime_margin_ns(const struct inode *source)
{
    return source->changed_ns % NS_PER_SECOND ? 50 * NS_PER_MS : 2 * NS_PER_SECOND;
}

// write updates the ctime when it begins, and may then run for a long time. A write that began
// before the writers were listed shows in that list; one that began later shows in the ctime.
bool ledger_is_settled(const struct inode *source, const struct tree_writers *writers)
{
    int64_t margin_ns = ctime_margin_ns(source);
    bool past = source->changed_ns < writers->listed_ns - margin_ns;
    // On a node that booted with its clock behind, every ctime is in the future. A change would set
    // an earlier ctime, so it would still show.
    bool future = !past && source->changed_ns > clock_wall_ns() + margin_ns;
    return !has_writer(source, writers) && (past || future);
}

int64_t ledger_settles_in_ms(const struct inode *source)
{
    int64_t left_ns = source->changed_ns + ctime_margin_ns(source) - clock_wall_ns();
    return left_ns < 0 ? 0 : left_ns / NS_PER_MS + 1;
}

struct ledger_entry ledger_open(struct ledger *ledger, ino_t target, const struct inode *source,
                                const struct tree_writers *writers)
{
    const struct ledger_entry entry = {.source = source->number,
                                       .changed_ns = source->changed_ns,
                                       .settled = ledger_is_settled(source, writers)};
    ledger_put(ledger, target, &entry);
    return entry;
}

void ledger_write_back_source(struct ledger_entry *entry, int source_fd, bool hurry)
{
    // A store through mmap updates the ctime only if the page was clean. sync_file_range cleans
    // every page, so a later store shows even if the list of writers missed the mapping. Without
    // that writeback, the ctime cannot be trusted.
    unsigned write_all =
        SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE | SYNC_FILE_RANGE_WAIT_AFTER;
    if (entry->settled && (hurry || sync_file_range(source_fd, 0, 0, write_all) < 0))
        entry->settled = false;
}

bool ledger_is_current(struct ledger *ledger, ino_t target, const struct inode *source,
                       const struct tree_writers *writers)
{
    const struct ledger_entry entry = ledger_get(ledger, target);
    return !has_writer(source, writers) && entry.complete && entry.settled &&
           entry.source == source->number && entry.changed_ns == source->changed_ns;
}
