// What a failed copy of a busy volume has shown, so that a retry can tell without copying whether
// it would fail too. It is kept in memory only. Any thread may call these.
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct setback {
    int64_t pass_ms;  // how long the last pass took; 0 if there is no setback
    int64_t pause_ms; // how long catching up under a pause would have taken
    int64_t effort;   // of that, for a directory, as in struct tree_changes
    bool overran;     // the pause was tried, and ran out
};

// Empty once it is old: the disk may only have been slow for a while. It is kept the longer, the
// more often the copy has failed.
struct setback setback_recall(int source_fd);
void setback_note(int source_fd, const struct setback *setback);
void setback_forget(int source_fd);
