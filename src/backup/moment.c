#include "backup/moment.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/str.h"
#include "codec/times.h"

void moment_set(struct arena *arena, struct json *object, const char *boot)
{
    json_set(object, "at", json_build(arena, "%s", time_format_micro(clock_wall_ns()).text));
    json_set(object, "boot", json_build(arena, "%s", boot));
    json_set(object, "uptimeMs", json_build(arena, "%ld", clock_uptime_ms()));
}

static bool read_ages(const struct json *object, const char *boot, int64_t *ret_by_wall_ms,
                      int64_t *ret_least_ms)
{
    int64_t at_ns;
    if (!time_parse(json_get_string(object, "at"), &at_ns))
        return false;
    *ret_by_wall_ms = clock_wall_ns() / NS_PER_MS - at_ns / NS_PER_MS;
    *ret_least_ms = clock_uptime_ms();
    if (str_eq(json_get_string(object, "boot"), boot))
        *ret_least_ms -= MIN(MAX(json_get_int(object, "uptimeMs", 0), 0), *ret_least_ms);
    return true;
}

int64_t moment_age_ms(const struct json *object, const char *boot)
{
    int64_t by_wall_ms, least_ms;
    return read_ages(object, boot, &by_wall_ms, &least_ms) ? MAX(by_wall_ms, least_ms) : -1;
}

bool moment_is_within(const struct json *object, const char *boot, int64_t ms)
{
    int64_t by_wall_ms, least_ms;
    return read_ages(object, boot, &by_wall_ms, &least_ms) && MAX(by_wall_ms, least_ms) <= ms &&
           (by_wall_ms >= least_ms || str_eq(json_get_string(object, "boot"), boot));
}
