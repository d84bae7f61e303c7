// How long to wait before trying again. Every retry whose delay grows takes it from here.
#pragma once

#include <stdint.h>

// Counts one more failure in `*failures`, which the caller sets to 0 after a success. The delay
// starts at `first_ms` and doubles up to `longest_ms`. Up to a quarter is taken off at random, so
// that nodes which failed together do not retry together.
uint64_t backoff_next_ms(unsigned *failures, uint64_t first_ms, uint64_t longest_ms);
