#include "tree/copy/ledger_file.h"

#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"

// The file is the key, and then these. Only the process that wrote it knows the key, so the layout
// is free to change.
struct saved_entry {
    ino_t target, source;
    int64_t changed_ns;
};

struct batch {
    int fd;
    size_t count;
    struct saved_entry entries[512];
};

static void write_batch(struct batch *batch)
{
    if (batch->fd >= 0 &&
        file_write_all(batch->fd, batch->entries, batch->count * sizeof *batch->entries) < 0)
        fd_close(&batch->fd);
    batch->count = 0;
}

static void save_entry(void *context, uint64_t target, const void *note)
{
    struct batch *batch = context;
    struct ledger_entry entry;
    memcpy(&entry, note, sizeof entry);
    // A clock that steps back could repeat a whole second, but hardly a nanosecond.
    if (!entry.complete || !entry.settled || entry.changed_ns % NS_PER_SECOND == 0)
        return;
    batch->entries[batch->count++] = (struct saved_entry){target, entry.source, entry.changed_ns};
    if (batch->count == ARRAY_LEN(batch->entries))
        write_batch(batch);
}

void ledger_save(struct ledger *ledger, const struct ledger_file *file)
{
    struct batch batch = {
        .fd = openat(file->dir_fd, file->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600)};
    if (batch.fd >= 0 && file_write_all(batch.fd, &file->key, sizeof file->key) == 0) {
        notes_visit(&ledger->notes, save_entry, &batch);
        write_batch(&batch);
    }
    fd_close(&batch.fd);
}

bool ledger_load(struct ledger *ledger, const struct ledger_file *file)
{
    auto_close int fd = openat(file->dir_fd, file->path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    uint64_t key;
    if (fd < 0 || read(fd, &key, sizeof key) != sizeof key || key != file->key)
        return false;
    struct batch batch;
    for (ssize_t got = sizeof batch.entries; got == sizeof batch.entries;) {
        got = read(fd, batch.entries, sizeof batch.entries);
        for (ssize_t i = 0; i < got / (ssize_t)sizeof *batch.entries; i++) {
            const struct saved_entry *saved = &batch.entries[i];
            ledger_put(ledger, saved->target,
                       &(struct ledger_entry){saved->source, saved->changed_ns, true, true});
        }
    }
    return true;
}
