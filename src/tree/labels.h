// SELinux labels of a volume's files.
#pragma once

#include "base/err.h"
#include "tree/copy_control.h"

#define SELINUX_LABEL "security.selinux"
// container-selinux's type for what pods may use. Without categories, it is for any pod that has
// the file mounted.
#define LABEL_FOR_ANY_POD "system_u:object_r:container_file_t:s0"

// Removes the label of everything in a tree that no pod is using, and flushes that. While SELinux
// runs no file may be without one, so each then gets `replacement`. This blocks.
int labels_drop(int root_fd, const char *replacement, const struct copy_control *control,
                struct err *err);
// Gives a file the label of another, if that has one. A failure leaves the label as it is.
void label_copy(int source_fd, int target_fd);
