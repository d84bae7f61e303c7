// The bytes of one regular file. These block, and use the same memory for any size of file.
#pragma once

#include "tree/copy_control.h"

struct write_behind;

// Whether files in this directory, which must be writable, can be reflinked.
bool tree_can_reflink(int dir_fd);
// Whether the two are in one mount. Between two mounts nothing counts on a reflink.
bool tree_is_one_mount(int a_fd, int b_fd);
// Whether a copy of `source_fd` in that directory would share its blocks.
bool tree_can_reflink_from(int source_fd, int dir_fd);

// Fills the empty file `target_fd`: by reflink, or else inside the kernel, keeping holes. Space
// that was allocated but never written becomes a hole. Copies no metadata and does not flush.
// Unless control->hurry is set, it leaves the page cache much as it found it.
int tree_copy_file(int source_fd, int target_fd, struct copy_control *control, struct err *err);
// The same for one of many files: it returns while `behind` still holds writes in flight.
int tree_copy_file_behind(int source_fd, int target_fd, struct write_behind *behind,
                          struct copy_control *control, struct err *err);
// Charges the budget what a copy without reflinks would take, and writes nothing.
int tree_copy_file_cost(int source_fd, struct copy_control *control, struct err *err);

// 1 if both files hold the same bytes, else 0, or a negative errno.
int tree_files_equal(int a_fd, int b_fd, struct copy_control *control, struct err *err);
