#include "base/spare_pages.h"

#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>

// The allocator asks for multiples of UNIT. No lock is taken, so a fork can come at any time.
enum { UNIT = 4096, LENGTHS = 8, OF_EACH_LENGTH = 2 };

static _Atomic(void *) spare[LENGTHS][OF_EACH_LENGTH];
static atomic_uint holders;

static _Atomic(void *) *slots_for(size_t length)
{
    return length && length % UNIT == 0 && length / UNIT <= LENGTHS ? spare[length / UNIT - 1]
                                                                    : NULL;
}

void *spare_pages_map(void *address, size_t length, int protection, int flags, int fd, off_t offset)
{
    _Atomic(void *) *slots = protection == (PROT_READ | PROT_WRITE) ? slots_for(length) : NULL;
    for (size_t i = 0; slots && i < OF_EACH_LENGTH; i++) {
        void *pages = atomic_exchange(&slots[i], NULL);
        if (pages)
            return memset(pages, 0, length); // as new pages are
    }
    return mmap(address, length, protection, flags, fd, offset);
}

int spare_pages_unmap(void *address, size_t length)
{
    _Atomic(void *) *slots = holders ? slots_for(length) : NULL;
    for (size_t i = 0; slots && i < OF_EACH_LENGTH; i++)
        if (atomic_compare_exchange_strong(&slots[i], &(void *){NULL}, address))
            return 0;
    return munmap(address, length);
}

void spare_pages_hold(void)
{
    holders++;
}

void spare_pages_release(void)
{
    if (--holders > 0)
        return;
    for (size_t units = 1; units <= LENGTHS; units++) {
        for (size_t i = 0; i < OF_EACH_LENGTH; i++) {
            void *pages = atomic_exchange(&spare[units - 1][i], NULL);
            if (pages)
                munmap(pages, units * UNIT);
        }
    }
}
