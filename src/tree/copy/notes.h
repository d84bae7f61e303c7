// Notes of one size, by any 64-bit number, in bounded memory. Neighbouring numbers share a page,
// and pages that do not fit go to a nameless file. A note that was never put reads as zeros. These
// block, and take no lock.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/err.h"

// Start with NOTES_OF.
struct notes {
    int dir_fd; // where the file goes; borrowed
    size_t note_size, most_pages;
    int error; // the first failure, as a negative errno; every note reads as zeros from then on
    int fd;
    uint64_t stride;
    struct cached_page *pages;
    size_t count, latest, next_victim;
};

#define NOTES_OF(type, directory_fd, memory_kib)                                                   \
    ((struct notes){.dir_fd = (directory_fd),                                                      \
                    .note_size = sizeof(type),                                                     \
                    .most_pages = (memory_kib) / 4,                                                \
                    .fd = -1})

void notes_get(struct notes *notes, uint64_t number, void *ret_note);
void notes_put(struct notes *notes, uint64_t number, const void *note);
// Visits every note that was put, in no order, and some that are all zeros.
void notes_visit(struct notes *notes,
                 void (*visit)(void *context, uint64_t number, const void *note), void *context);
// Fails if a note has been lost.
int notes_check(const struct notes *notes, struct err *err);
void notes_free(struct notes *notes);
