#include "tree/copy/ledger.h"

#include <fcntl.h>

#include "base/clock.h"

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

struct ledger_entry *ledger_open(struct inode_table *ledger, ino_t target,
                                 const struct inode *source, const struct tree_writers *writers)
{
    struct ledger_entry *entry = inode_table_ensure(ledger, target, sizeof *entry);
    entry->complete = false;
    entry->source = source->number;
    entry->changed_ns = source->changed_ns;
    entry->settled = ledger_is_settled(source, writers);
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

bool ledger_made_from(const struct inode_table *ledger, ino_t target, const struct inode *source)
{
    const struct ledger_entry *entry = inode_table_get(ledger, target);
    return entry && entry->source == source->number;
}

bool ledger_is_current(const struct inode_table *ledger, ino_t target, const struct inode *source,
                       const struct tree_writers *writers)
{
    const struct ledger_entry *entry = inode_table_get(ledger, target);
    return !has_writer(source, writers) && entry && entry->complete && entry->settled &&
           entry->source == source->number && entry->changed_ns == source->changed_ns;
}
