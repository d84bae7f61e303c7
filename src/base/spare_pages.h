// musl's allocator gives pages back to the kernel as soon as they are free, so in a burst of work
// it maps and unmaps the same few thousands of times. While anyone holds this, a few are kept
// instead. Any thread may call these. With another C library they have no effect.
#pragma once

#include <stddef.h>
#include <sys/types.h>

void spare_pages_hold(void);
// The last release gives them all back, so an idle daemon keeps none.
void spare_pages_release(void);

// mk/libraries.mk has the allocator call these in place of mmap and munmap.
void *spare_pages_map(void *address, size_t length, int protection, int flags, int fd,
                      off_t offset);
int spare_pages_unmap(void *address, size_t length);
