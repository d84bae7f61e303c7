// What a power cut may leave of the working directory, by the rules of POSIX.
//
// The model learns by looking, so it does not matter which call made a change. Between two looks
// a file's bytes, its mode and size, and the names in all folders each count as one change, which
// makes a rename atomic. A change is safe once its file, or one of its folders, has been flushed.
// Any other may be lost, whatever came later, unless a later one to the same name is kept.
//
// A directory at the top whose name starts with "disk-" is a filesystem of its own, whether or not
// one is mounted there. No flush in one filesystem makes anything safe in another.
//
// Owners, times, extended attributes and allocated space are not modelled. The filesystem must not
// reuse inode numbers, and tmpfs does not. One thread at a time.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

// One state of the whole directory, for free().
struct disk_state;

// Forgets the past, and takes what is there now for flushed.
void disk_model_start(void);
// Returns whether anything has changed.
bool disk_model_look(void);
void disk_model_flush(const struct stat *file);
void disk_model_flush_filesystem(const struct stat *file);

struct disk_losses {
    bool each_alone;  // also loses each change with all others kept
    unsigned subsets; // and this many random choices of them
    uint64_t *seed;
};

// Calls `found` for a cut that loses all unflushed changes, all but those of the last look, none,
// those of each filesystem, and those of `losses`. States that differ only in bytes that nobody
// reads have one digest.
void disk_model_cut(struct disk_losses losses, void (*found)(uint64_t digest));
// Within `found`, the state that it is told of.
struct disk_state *disk_model_state(void);
// And its digest as if all that is in incoming/ and trash/ had been removed.
uint64_t disk_model_digest_without_waste(void);

// Makes it the working directory's content; NULL empties that. Mount points stay.
void disk_state_write(const struct disk_state *state);
