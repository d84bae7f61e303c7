#include "codec/times.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/str.h"

static bool parse_zone(const char *text, int64_t *ret_seconds)
{
    struct tm zone = {0};
    const char *end = *text == '+' || *text == '-' ? strptime(text + 1, "%H:%M", &zone) : NULL;
    *ret_seconds = (*text == '-' ? -60 : 60) * (zone.tm_hour * 60 + zone.tm_min);
    return str_eq(text, "Z") || (end && !*end);
}

bool timespec_parse(const char *text, struct timespec *ret)
{
    struct tm fields = {0};
    const char *rest = text ? strptime(text, "%Y-%m-%dT%H:%M:%S", &fields) : NULL;
    if (!rest || (*rest == '.' && !isdigit((unsigned char)rest[1])))
        return false;
    int day = fields.tm_mday;
    int64_t seconds = timegm(&fields), fraction = 0, zone;
    if (fields.tm_mday != day) // timegm has carried 30 February into March
        return false;
    if (*rest == '.')
        for (int64_t weight = NS_PER_SECOND / 10; isdigit((unsigned char)*++rest); weight /= 10)
            fraction += (*rest - '0') * weight;
    bool is_valid = parse_zone(rest, &zone);
    *ret = (struct timespec){seconds - zone, fraction};
    return is_valid;
}

bool time_parse(const char *text, int64_t *ret_ns)
{
    struct timespec time;
    int64_t ns;
    return timespec_parse(text, &time) &&
           !__builtin_mul_overflow(time.tv_sec, NS_PER_SECOND, &ns) &&
           !__builtin_add_overflow(ns, time.tv_nsec, ret_ns);
}

struct time_text timespec_format(struct timespec time)
{
    const time_t year_0 = -62167219200, end_of_year_9999 = 253402300799;
    time_t seconds = MIN(MAX(time.tv_sec, year_0), end_of_year_9999);
    struct time_text out;
    struct tm utc;
    gmtime_r(&seconds, &utc);
    snprintf(out.text, sizeof out.text, "%04d-%02d-%02dT%02d:%02d:%02d.%09ldZ", utc.tm_year + 1900,
             utc.tm_mon + 1, utc.tm_mday, utc.tm_hour, utc.tm_min, utc.tm_sec, time.tv_nsec);
    return out;
}

// Never negative, even before 1970.
static int64_t fraction_of(int64_t ns)
{
    return (ns % NS_PER_SECOND + NS_PER_SECOND) % NS_PER_SECOND;
}

struct time_text time_format(int64_t ns)
{
    struct time_text out;
    struct tm utc;
    time_t seconds = ns / NS_PER_SECOND - (ns % NS_PER_SECOND < 0);
    strftime(out.text, sizeof out.text, "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&seconds, &utc));
    return out;
}

struct time_text time_format_micro(int64_t ns)
{
    struct time_text out = time_format(ns);
    size_t zone = strlen(out.text) - 1;
    snprintf(out.text + zone, sizeof out.text - zone, ".%06dZ", (int)(fraction_of(ns) / 1000));
    return out;
}

static const struct {
    const char *name;
    int64_t ms;
} units[] = {{"ms", 1}, {"s", 1000}, {"m", 60000}, {"h", 3600000}, {"d", 86400000}};

bool duration_parse(const char *text, int64_t *ret_ms)
{
    enum { MOST_DIGITS = 9, LONGEST_TEXT = 32 }; // keeps the sum far from overflow
    if (str_empty(text) || strlen(text) > LONGEST_TEXT)
        return false;
    int64_t total = 0;
    for (text += str_eq(text, "0"); *text;) {
        size_t digits = strspn(text, "0123456789"), unit = 0;
        while (unit < ARRAY_LEN(units) && !str_after(text + digits, units[unit].name))
            unit++;
        if (!digits || digits > MOST_DIGITS || unit == ARRAY_LEN(units))
            return false;
        total += strtoll(text, NULL, 10) * units[unit].ms;
        text += digits + strlen(units[unit].name);
    }
    *ret_ms = total;
    return true;
}

struct time_text duration_human(int64_t ms)
{
    struct time_text out;
    size_t unit = 1;
    while (unit + 1 < ARRAY_LEN(units) && ms >= 2 * units[unit + 1].ms)
        unit++;
    snprintf(out.text, sizeof out.text, "%" PRId64 "%s", ms < 0 ? 0 : ms / units[unit].ms,
             units[unit].name);
    return out;
}
