// Nameless files that stand in for memory, so that a command's memory does not grow with its data.
// As with memory, a failure ends the process. They are therefore not for the daemon.
#pragma once

#include <stdint.h>

#include "base/err.h"

// The default is /var/tmp. Borrows the path. `before_exit` may be NULL; it is told of a failure,
// and may itself end the process.
void scratch_setup(const char *directory, void (*before_exit)(const struct err *err));
int scratch_open(void);
// What lies beyond the end of the file reads as zeros.
void scratch_read(int fd, void *bytes, size_t size, int64_t offset);
void scratch_write(int fd, const void *bytes, size_t size, int64_t offset);
