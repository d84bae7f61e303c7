// The second pass over an image that cannot be reflinked. This blocks.
#pragma once

#include "tree/copy_control.h"

// Makes the target equal to the source. It reads the data of both and writes only the blocks that
// differ, which on flash is far quicker than a new copy. Does not flush.
int capture_catch_up(int source_fd, int target_fd, struct copy_control *control, struct err *err);
