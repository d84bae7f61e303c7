// A set of numbers that lie in runs, such as a disk's blocks: one bit each, in pages that are made
// as they are needed. A zeroed set is empty.
#pragma once

#include <stdint.h>

#include "base/map.h"

struct number_set {
    struct map pages;
    struct number_page *last_used;
};

// Adds `count` numbers from `first` on, and returns how many of them were new.
uint64_t number_set_add(struct number_set *set, uint64_t first, uint64_t count);
void number_set_free(struct number_set *set);

#define auto_number_set __attribute__((cleanup(number_set_free)))
