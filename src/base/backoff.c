#include "base/backoff.h"

#include "base/random.h"

enum { MOST_DOUBLINGS = 20 };

uint64_t backoff_next_ms(unsigned *failures, uint64_t first_ms, uint64_t longest_ms)
{
    uint64_t delay = first_ms << (*failures < MOST_DOUBLINGS ? *failures : MOST_DOUBLINGS);
    ++*failures;
    if (delay > longest_ms)
        delay = longest_ms;
    return random_between(delay - delay / 4, delay);
}
