// RFC 3339 times, as nanoseconds since 1970, and durations such as "90s" or "1h30m".
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

struct time_text {
    char text[32];
};

bool time_parse(const char *text, int64_t *ret_ns);
// "2026-01-02T03:04:05Z"
struct time_text time_format(int64_t ns);
// "2026-01-02T03:04:05.000006Z", Kubernetes' MicroTime.
struct time_text time_format_micro(int64_t ns);
// For the times of files, which may lie beyond the years that nanoseconds can count. A year that
// has more than four digits is written as the nearest that has not.
bool timespec_parse(const char *text, struct timespec *ret);
struct time_text timespec_format(struct timespec time);

// Whole numbers with the units ms, s, m, h and d; "0" needs none.
bool duration_parse(const char *text, int64_t *ret_ms);
// In one unit, rounded down, as an AGE column has it: "45s", "12m", "30h", "9d".
struct time_text duration_human(int64_t ms);
