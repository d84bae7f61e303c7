// Randomness from the kernel.
#pragma once

#include <stddef.h>
#include <stdint.h>

// Fit for keys. Waits, early in a boot, until the kernel's pool is ready.
void random_bytes(void *out, size_t size);
// Writes `digits` hexadecimal digits and a NUL.
void random_hex(char *out, size_t digits);
// In [low, high].
uint64_t random_between(uint64_t low, uint64_t high);
