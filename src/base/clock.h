// The two clocks. Edge nodes boot in 1970 and step by years, so deadlines never use the wall clock.
#pragma once

#include <stdint.h>
#include <time.h>

#define NS_PER_MS INT64_C(1000000)
#define NS_PER_SECOND INT64_C(1000000000)

static inline int64_t clock_ns_of(struct timespec time)
{
    return time.tv_sec * NS_PER_SECOND + time.tv_nsec;
}

static inline int64_t clock_wall_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return clock_ns_of(now);
}

static inline int64_t clock_steady_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return clock_ns_of(now);
}

static inline int64_t clock_steady_ms(void)
{
    return clock_steady_ns() / NS_PER_MS;
}

// Unlike the steady clock, this one goes on while the machine sleeps.
static inline int64_t clock_uptime_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    return clock_ns_of(now) / NS_PER_MS;
}
