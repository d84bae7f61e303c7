#include "volume/capture/capture_setback.h"

#include <pthread.h>

#include "base/clock.h"
#include "base/memory.h"
#include "tree/inode.h"

// Kept for a minute at first, then four times as long each time, up to 17 hours.
enum { FIRST_KEEP_MS = 60 * 1000, MOST_STEPS = 5 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct note {
    dev_t device;
    ino_t number;
    int64_t born_ns, expires_ms;
    unsigned steps;
    struct setback setback;
} notes[32];

// Takes the lock. Returns the source's note, or else the one that expires first.
static struct note *lock_and_find(int source_fd, struct note *ret_fresh, bool *ret_found)
{
    struct inode source;
    inode_stat(source_fd, "", &source);
    *ret_fresh =
        (struct note){.device = source.device, .number = source.number, .born_ns = source.born_ns};
    pthread_mutex_lock(&lock);
    struct note *spare = notes;
    for (struct note *note = notes; note < notes + ARRAY_LEN(notes); note++) {
        *ret_found = note->device == source.device && note->number == source.number &&
                     note->born_ns == source.born_ns;
        if (*ret_found)
            return note;
        if (note->expires_ms < spare->expires_ms)
            spare = note;
    }
    return spare;
}

struct setback setback_recall(int source_fd)
{
    struct note fresh;
    bool found;
    const struct note *note = lock_and_find(source_fd, &fresh, &found);
    struct setback setback =
        found && clock_steady_ms() < note->expires_ms ? note->setback : fresh.setback;
    pthread_mutex_unlock(&lock);
    return setback;
}

void setback_note(int source_fd, const struct setback *setback)
{
    struct note fresh;
    bool found;
    struct note *note = lock_and_find(source_fd, &fresh, &found);
    if (!found)
        *note = fresh;
    else if (note->steps < MOST_STEPS)
        note->steps++;
    note->setback = *setback;
    // A single pause that ran out may have been bad luck.
    int64_t keep_ms = !found && setback->overran ? 0 : (int64_t)FIRST_KEEP_MS << 2 * note->steps;
    note->expires_ms = clock_steady_ms() + keep_ms;
    pthread_mutex_unlock(&lock);
}

void setback_forget(int source_fd)
{
    struct note fresh;
    bool found;
    struct note *note = lock_and_find(source_fd, &fresh, &found);
    if (found)
        *note = (struct note){0};
    pthread_mutex_unlock(&lock);
}
