#include "tree/courtesy.h"

#include <string.h>

#include "base/clock.h"
#include "base/file.h"

enum { SAMPLE_MS = 50, LINGER_MS = 1000 };
// A journal's own commit flushes twice, and a loop device passes each flush on.
enum { MOST_FLUSHES_OF_A_COMMIT = 4 };

// Of all disks, since the kernel counts none for a partition or a logical volume.
static int64_t count_flushes(void)
{
    auto_buf struct buf text = {0};
    struct err ignored;
    file_read(AT_FDCWD, "/proc/diskstats", 1 << 20, &text, &ignored);
    int64_t sum = 0;
    for (char *rest = text.data, *line; (line = strsep(&rest, "\n"));) {
        enum { FLUSHES_COLUMN = 19 };
        char *word = NULL;
        for (int column = 0; column < FLUSHES_COLUMN && line;)
            column += *(word = strsep(&line, " ")) != '\0';
        sum += line ? strtoll(word, NULL, 10) : 0;
    }
    return sum;
}

bool courtesy_is_due(struct courtesy *courtesy)
{
    int64_t now_ms = clock_steady_ms();
    pthread_mutex_lock(&courtesy->lock);
    if (now_ms - courtesy->sampled_ms >= SAMPLE_MS) {
        int64_t flushes = count_flushes();
        bool others_flush = flushes - courtesy->flushes > MOST_FLUSHES_OF_A_COMMIT;
        // Until the second sample, nothing is known.
        if (!courtesy->sampled_ms || others_flush)
            courtesy->others_flush_until_ms =
                now_ms + (courtesy->sampled_ms ? LINGER_MS : SAMPLE_MS);
        courtesy->sampled_ms = now_ms;
        courtesy->flushes = flushes;
    }
    bool is_due = now_ms < courtesy->others_flush_until_ms;
    pthread_mutex_unlock(&courtesy->lock);
    return is_due;
}
