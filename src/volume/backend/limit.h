// Size limits of directory volumes, by whatever means the store's filesystem has. These block,
// limit_why_unenforced aside.
#pragma once

#include "host/quota/quota.h"
#include "store/record.h"

enum limit_method { LIMIT_NONE, LIMIT_PROJECT, LIMIT_QGROUP };

struct limits {
    enum limit_method method;
    bool subvolumes; // on btrfs, with or without quotas
    // Why the method is LIMIT_NONE and what to do about that: as one sentence, and apart.
    const char *why_unenforced, *unenforced_cause, *unenforced_remedy;
    uint32_t next_project; // limit_prepare guards it
};

void limits_probe(struct limits *limits, int store_fd, const char *filesystem);
// As volumes_why_size_unenforced.
const char *limit_why_unenforced(const struct limits *limits, const struct record *volume);

// Gives a new volume's directory, while that is empty, a project of its own if the method needs
// one.
int limit_prepare(struct limits *limits, int data_fd, struct record *volume, struct err *err);
// Sets the limit where there can be one, and notes that in the record.
int limit_set(const struct limits *limits, int data_fd, struct record *volume, int64_t bytes,
              struct err *err);
// Whether a directory holds more than a quota of that size would allow.
bool limit_is_exceeded(int64_t used_bytes, int64_t size_bytes);
// Whether limit_measure knows both bytes and inodes.
bool limit_counts_all(const struct limits *limits, const struct record *volume);
// Returns 1, or 0 if no quota counts the volume, or a negative errno. All is 0 for a volume that
// has left its project. A volume that is within its quota never counts as more than its size.
int limit_measure(const struct limits *limits, int data_fd, const struct record *volume,
                  struct quota_usage *ret, struct err *err);
