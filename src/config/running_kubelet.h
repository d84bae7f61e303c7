// Where a running kubelet has its directory, however it was told: k3s, for one, hides its flags.
#pragma once

#include "base/arena.h"

// NULL if none runs. Of several it returns `preferred`, if that is one. Blocks. `root` is as in
// distros.h.
const char *config_running_kubelet_dir(struct arena *arena, const char *root,
                                       const char *preferred);
