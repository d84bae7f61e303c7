// Randomness from the kernel, and the retry delays made from it.
#pragma once

#include <stddef.h>
#include <stdint.h>

// Fit for keys. Waits, early in a boot, until the kernel's pool is ready.
void random_bytes(void *out, size_t size);
// Writes `digits` hexadecimal digits and a NUL.
void random_hex(char *out, size_t digits);
// In [low, high].
uint64_t random_between(uint64_t low, uint64_t high);
// Doubles from `first_ms` with each earlier failure, up to `most_ms`. Up to a quarter is subtracted
// at random, as jitter.
uint64_t random_backoff_ms(unsigned earlier_failures, uint64_t first_ms, uint64_t most_ms);
