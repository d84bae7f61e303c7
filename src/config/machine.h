// What tells this machine and this boot from others. The kubelet copies both into its Node.
#pragma once

#include "base/arena.h"

// Each is NULL if it cannot be read.
struct machine_ids {
    const char *boot, *machine;
};

// Blocks.
struct machine_ids config_machine_ids(struct arena *arena);
