// Paths that a walk has met, in bounded memory. Each name is logged once, with its parent's id.
#pragma once

#include <limits.h>

#include "tree/copy/notes.h"
#include "tree/trail.h"

struct path_log {
    struct notes notes;
    uint32_t last_id; // ids start at 1, and stay below PATH_LOG_IDS
};

#define PATH_LOG_IDS (UINT32_C(1) << 31)

struct logged_name {
    uint32_t parent;     // 0 for the root
    uint32_t other_name; // of the same inode, logged earlier; or 0
    char text[NAME_MAX + 1];
};

struct path_log path_log_new(int scratch_fd);
// Logs the trail's directories, unless it has done so, and returns the id of the deepest.
uint32_t path_log_add_trail(struct path_log *log, struct trail *trail);
uint32_t path_log_add(struct path_log *log, uint32_t parent, uint32_t other_name, const char *text);
void path_log_get(struct path_log *log, uint32_t id, struct logged_name *ret);

// Goes down from the root to one name. Start with `id` set, and the rest zeroed.
struct path_descent {
    uint32_t id;
    struct buf ids;
};

// False after the last name. The root itself is left out.
bool path_log_descend(struct path_log *log, struct path_descent *descent, struct logged_name *ret);
void path_descent_free(struct path_descent *descent);

#define auto_path_descent __attribute__((cleanup(path_descent_free)))
