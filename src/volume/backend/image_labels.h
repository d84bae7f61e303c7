// The SELinux labels inside an image. A new filesystem has none and a copy has those of the
// source's pod, and the container runtime corrects neither for a pod that only reads.
#pragma once

#include "volume/operation.h"

// Gives such an image the labels that a directory volume starts with, once. `root_fd` is its
// filesystem, and `pods_fd` the pods' directory, which none may be using. This blocks. A failure is
// only logged, since most pods do not depend on it.
void image_labels_prepare(struct operation *operation, int root_fd, int pods_fd);
