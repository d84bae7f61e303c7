#include "controllers/timetable.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/str.h"
#include "codec/times.h"
#include "kube/name.h"

enum { DEFAULT_KEEP = 7, MOST_KEEP = 1000, LEAST_INTERVAL_MS = 5000, LONGEST_CLAIM_PART = 200 };
#define DAY_MS INT64_C(86400000)
#define MOST_INTERVAL_MS (366 * DAY_MS)

static bool parse_count(const char *text, int64_t *ret)
{
    size_t digits = strspn(text, "0123456789");
    *ret = strtoll(text, NULL, 10);
    return digits > 0 && digits < 18 && !text[digits];
}

static bool parse_time_of_day(const char *text, int64_t *ret_ns)
{
    auto_free char *moment = xprintf("1970-01-01T%s%s:00Z", strlen(text) == 4 ? "0" : "", text);
    return time_parse(moment, ret_ns);
}

int timetable_read(const struct schedule_annotations *of_claim,
                   const struct schedule_annotations *of_class, struct timetable *ret,
                   struct err *err)
{
    static const struct schedule_annotations none;
    of_class = of_class ? of_class : &none;
    const char *interval = str_or(of_claim->interval, of_class->interval);
    const char *at = str_or(of_claim->at, of_class->at);
    const char *keep = str_or(of_claim->keep, of_class->keep);
    *ret = (struct timetable){0};
    if (str_eq(interval, "off") || (str_empty(interval) && str_empty(at)))
        return 0;

    int64_t interval_ms = DAY_MS, offset_ns = 0, count = DEFAULT_KEEP;
    if (!str_empty(interval) && (!duration_parse(interval, &interval_ms) || interval_ms % 1000 ||
                                 interval_ms < LEAST_INTERVAL_MS || interval_ms > MOST_INTERVAL_MS))
        return err_set(err, -EINVAL,
                       SCHEDULE_INTERVAL_ANNOTATION " is \"%.40s\"; write off, or whole seconds "
                                                    "from 5s to 366d, such as 6h",
                       interval);
    if (!str_empty(at) && !parse_time_of_day(at, &offset_ns))
        return err_set(err, -EINVAL,
                       SCHEDULE_AT_ANNOTATION " is \"%.40s\"; write a time of day in UTC, such as "
                                              "02:30",
                       at);
    if (!str_empty(keep) && (!parse_count(keep, &count) || count < 1 || count > MOST_KEEP))
        return err_set(err, -EINVAL,
                       SCHEDULE_KEEP_ANNOTATION " is \"%.40s\"; write a number from 1 to %d", keep,
                       MOST_KEEP);
    *ret = (struct timetable){
        .interval_ns = interval_ms * NS_PER_MS,
        .offset_ns = offset_ns,
        .keep = (unsigned)count,
        .snapshot_class = str_or(of_claim->snapshot_class, str_or(of_class->snapshot_class, NULL))};
    return 0;
}

int64_t timetable_slot(const struct timetable *timetable, int64_t now_ns)
{
    int64_t into_slot = (now_ns - timetable->offset_ns) % timetable->interval_ns;
    return now_ns - (into_slot < 0 ? into_slot + timetable->interval_ns : into_slot);
}

bool timetable_is_due(const struct timetable *timetable, int64_t last_slot_ns, int64_t now_ns)
{
    return timetable_slot(timetable, now_ns) > last_slot_ns ||
           last_slot_ns > now_ns + timetable->interval_ns;
}

static const char *name_stem(struct arena *arena, const char *claim_name, int64_t slot_ns)
{
    time_t seconds = slot_ns / NS_PER_SECOND;
    struct tm fields;
    char stamp[32];
    strftime(stamp, sizeof(stamp), "%Y%m%d-%H%M%S", gmtime_r(&seconds, &fields));
    return arena_printf(arena, "%s-%s-", kube_name_prefix(arena, claim_name, LONGEST_CLAIM_PART),
                        stamp);
}

const char *scheduled_name(struct arena *arena, const char *claim_name, int64_t slot_ns,
                           int64_t sequence)
{
    return arena_printf(arena, "%s%" PRId64, name_stem(arena, claim_name, slot_ns), sequence);
}

int64_t scheduled_sequence(struct arena *arena, const char *name, const char *claim_name,
                           int64_t slot_ns)
{
    const char *digits = str_after(name, name_stem(arena, claim_name, slot_ns));
    int64_t sequence;
    return digits && parse_count(digits, &sequence) ? sequence : 0;
}
