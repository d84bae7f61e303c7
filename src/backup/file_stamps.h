// Spares reading a file that has not changed since an earlier backup. A copy renews inode numbers
// and ctimes, so it is the volume's own file that tells: while its number, birth time and ctime
// stay the same, so do its blobs.
//
// A write through a shared mapping changes the ctime only if the page was clean. So the volume's
// filesystem is flushed after `trusted_before_ns` and before the copy is made. A power cut can keep
// a write and lose its ctime, so the stamps are good for one boot only. So can a disk that is
// pulled, so they also end when their pool returns.
#pragma once

#include "base/disk_table.h"
#include "crypto/sha256.h"
#include "tree/sorted_walk.h"

struct stamp {
    uint8_t key[8];    // of the inode's number and the chunk's
    uint8_t state[12]; // of those, and of all that shows a change
    struct digest blob;
    // Reading a file is no change, so a backup keeps the access time from the first that held it.
    uint32_t accessed_ns;
    int64_t accessed_s;
};

struct file_stamps {
    struct disk_table table;   // it has no name if none are kept
    int64_t trusted_before_ns; // a later change may be missing from the copy
    int64_t pool_returned_ms;
    int live_fd;               // the volume itself; negative if the walk is through its own inodes
    struct trail live;         // follows the walk
    struct buf changed_levels; // a bool for each of its directories
};

// Keeps them in backup/stamps/ of the store. Free `name` after file_stamps_close.
void file_stamps_open(struct file_stamps *stamps, int dir_fd, const char *name);
// `needed` is about how many a volume of this size has. If there are many more, they are dropped.
void file_stamps_close(struct file_stamps *stamps, uint64_t needed);

// Call this for each step of the walk through the copy, with the inode that is read. True if *ret
// is a file of the volume that is known to hold the same.
bool file_stamps_follow(struct file_stamps *stamps, const struct sorted_walk *walk, int step,
                        struct inode *ret);
// The same for a raw block volume's image of this size.
bool file_stamps_vouch_for_image(const struct file_stamps *stamps, int image_fd, struct inode *ret);

// Sets the key and the state of *ret, and on a match the rest.
bool stamp_recall(struct file_stamps *stamps, const struct inode *live, int64_t chunk,
                  struct stamp *ret);
void stamp_remember(struct file_stamps *stamps, struct stamp *stamp, struct timespec accessed);
// For how long after that ctime a further change could leave it as it is.
int64_t stamp_granularity_ns(int64_t changed_ns);
