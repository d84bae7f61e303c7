#include "model/timetable.h"

#include <ctype.h>
#include <inttypes.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/str.h"
#include "codec/times.h"
#include "kube/name.h"

enum { DEFAULT_KEEP = 7, LEAST_INTERVAL_MS = 5000, LONGEST_CLAIM_PART = 200 };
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

#define PERIOD_KEYS                                                                                \
    SCHEDULE_KEEP_DAILY_ANNOTATION, SCHEDULE_KEEP_WEEKLY_ANNOTATION,                               \
        SCHEDULE_KEEP_MONTHLY_ANNOTATION

static const char *const period_keys[] = {PERIOD_KEYS, NULL};
static const char *const known_keys[] = {SCHEDULE_INTERVAL_ANNOTATION,
                                         SCHEDULE_AT_ANNOTATION,
                                         SCHEDULE_KEEP_ANNOTATION,
                                         SCHEDULE_KEEP_MIN_ANNOTATION,
                                         SCHEDULE_CLASS_ANNOTATION,
                                         SCHEDULE_GROUP_KEY,
                                         PERIOD_KEYS,
                                         NULL};

// The prefix that they all share would make any two look alike.
static const char *nearest_key(const char *unknown)
{
    const char *names[ARRAY_LEN(known_keys)] = {0};
    for (size_t i = 0; known_keys[i]; i++)
        names[i] = str_after(known_keys[i], SCHEDULE_PREFIX);
    for (const char *const *key = period_keys; unknown && *key; key++)
        if (strstr(unknown, str_after(*key, SCHEDULE_KEEP_ANNOTATION "-")))
            return *key;
    const char *nearest = unknown ? str_nearest(str_after(unknown, SCHEDULE_PREFIX), names) : NULL;
    return nearest ? nearest - strlen(SCHEDULE_PREFIX) : NULL;
}

// How many snapshots it could cost to ignore this unknown key, as a rank.
static int harm_of_ignoring(const char *unknown)
{
    const char *meant = nearest_key(unknown);
    if (str_eq(meant, SCHEDULE_KEEP_ANNOTATION))
        return 3;
    if (meant && strv_contains(period_keys, meant))
        return 2;
    return str_eq(meant, SCHEDULE_KEEP_MIN_ANNOTATION);
}

const struct json *timetable_unknown_key(struct arena *arena, const struct json *annotations)
{
    const char *found = NULL;
    JSON_FOREACH (each, annotations)
        if (str_after(each->key, SCHEDULE_PREFIX) && !strv_contains(known_keys, each->key) &&
            (!found || harm_of_ignoring(each->key) > harm_of_ignoring(found)))
            found = each->key;
    return found ? json_build(arena, "%s", found) : NULL;
}

// A count under a misspelt key is not known. The largest is assumed, since the default could prune
// snapshots that the user meant to keep.
static const char *count_or_most(const char *text, const struct schedule_annotations *annotations,
                                 const char *key)
{
    // Only one unknown key is kept, so a misspelt period stands for all three.
    const char *meant = nearest_key(annotations->unknown_key);
    bool is_misspelt = str_eq(meant, key) || (meant && strv_contains(period_keys, meant) &&
                                              strv_contains(period_keys, key));
    return str_or(text, is_misspelt ? "1000" : NULL);
}

const char *timetable_warning(struct arena *arena, const struct schedule_annotations *of_claim,
                              const struct schedule_annotations *of_class)
{
    const char *key = str_or(of_claim->unknown_key, of_class ? of_class->unknown_key : NULL);
    if (!key)
        return NULL;
    const char *nearest = nearest_key(key);
    return arena_printf(arena, "the annotation %s%s is unknown, and ignored; %s%s%s", key,
                        of_claim->unknown_key ? "" : " of its class",
                        nearest ? "did you mean "
                                : "the known ones are interval, at, keep, keep-daily, keep-weekly, "
                                  "keep-monthly, keep-min, group and snapshot-class",
                        str_or(nearest, ""), nearest ? "?" : "");
}

static int read_count(const char *key, const char *text, int least, int64_t *ret, struct err *err)
{
    if (str_empty(text) || (parse_count(text, ret) && *ret >= least && *ret <= TIMETABLE_MOST_KEEP))
        return 0;
    return err_set(err, -EINVAL, "%s is \"%.40s\"; write a number from %d to %d", key, text, least,
                   TIMETABLE_MOST_KEEP);
}

// Returns the sum of the counts.
static int read_periods(const struct schedule_annotations *of_claim,
                        const struct schedule_annotations *of_class, unsigned *counts,
                        struct err *err)
{
    int sum = 0;
    for (enum period period = 0; period < PERIODS; period++) {
        const char *key = period_keys[period];
        const char *text = str_or(count_or_most(of_claim->keep_periods[period], of_claim, key),
                                  count_or_most(of_class->keep_periods[period], of_class, key));
        int64_t count = 0;
        if (read_count(key, text, 0, &count, err) < 0)
            return err_code(err);
        counts[period] = (unsigned)count;
        sum += (int)count;
    }
    return sum;
}

int timetable_read(const struct schedule_annotations *of_claim,
                   const struct schedule_annotations *of_class, struct timetable *ret,
                   struct err *err)
{
    static const struct schedule_annotations none;
    of_class = of_class ? of_class : &none;
    const char *interval = str_or(of_claim->interval, of_class->interval);
    const char *at = str_or(of_claim->at, of_class->at);
    const char *keep = str_or(count_or_most(of_claim->keep, of_claim, SCHEDULE_KEEP_ANNOTATION),
                              count_or_most(of_class->keep, of_class, SCHEDULE_KEEP_ANNOTATION));
    const char *keep_min =
        str_or(count_or_most(of_claim->keep_min, of_claim, SCHEDULE_KEEP_MIN_ANNOTATION),
               count_or_most(of_class->keep_min, of_class, SCHEDULE_KEEP_MIN_ANNOTATION));
    *ret = (struct timetable){0};
    bool has_times = !str_empty(interval) || !str_empty(at);
    if (str_eq(interval, "off") || (!has_times && !timetable_group(of_claim, of_class)))
        return 0;

    int64_t interval_ms = has_times ? DAY_MS : 0, offset_ns = 0;
    int64_t count = has_times ? DEFAULT_KEEP : 0, least = 0;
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
    unsigned periods[PERIODS];
    int long_term = read_periods(of_claim, of_class, periods, err);
    if (long_term < 0 || read_count(SCHEDULE_KEEP_ANNOTATION, keep, 1, &count, err) < 0 ||
        read_count(SCHEDULE_KEEP_MIN_ANNOTATION, keep_min, 1, &least, err) < 0)
        return err_code(err);
    // The counts overlap, so only the largest is sure to be reached.
    int64_t most = count + long_term, largest = count;
    for (enum period period = 0; period < PERIODS; period++)
        largest = periods[period] > largest ? periods[period] : largest;
    *ret = (struct timetable){
        .interval_ns = interval_ms * NS_PER_MS,
        .offset_ns = offset_ns,
        .keep = (unsigned)count,
        .keep_periods = {periods[DAILY], periods[WEEKLY], periods[MONTHLY]},
        .keep_min = (unsigned)(least == 0     ? (largest + 1) / 2
                               : least < most ? least
                                              : most),
        .snapshot_class = str_or(of_claim->snapshot_class, str_or(of_class->snapshot_class, NULL))};
    return 0;
}

const char *timetable_stated_group(const struct schedule_annotations *annotations)
{
    return annotations->group ? annotations->group : annotations->group_label;
}

// An empty annotation on the claim takes it out of its class's group.
const char *timetable_group(const struct schedule_annotations *of_claim,
                            const struct schedule_annotations *of_class)
{
    if (str_eq(of_claim->interval, "off"))
        return NULL;
    const char *own = timetable_stated_group(of_claim);
    return str_or(own || !of_class ? own : timetable_stated_group(of_class), NULL);
}

void timetable_merge(struct timetable *merged, const struct timetable *other)
{
    if (other->interval_ns &&
        (!merged->interval_ns || other->interval_ns < merged->interval_ns ||
         (other->interval_ns == merged->interval_ns && other->offset_ns > merged->offset_ns))) {
        merged->interval_ns = other->interval_ns;
        merged->offset_ns = other->offset_ns;
    }
    merged->keep = MAX(merged->keep, other->keep);
    merged->keep_min = MAX(merged->keep_min, other->keep_min);
    for (enum period period = 0; period < PERIODS; period++)
        merged->keep_periods[period] =
            MAX(merged->keep_periods[period], other->keep_periods[period]);
    if (strcmp(str_or(other->snapshot_class, ""), str_or(merged->snapshot_class, "")) > 0)
        merged->snapshot_class = other->snapshot_class;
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

int64_t period_number(enum period period, int64_t time_ns)
{
    enum { MONDAY_TO_THURSDAY = 3 }; // 1970 began on a Thursday
    time_t seconds = time_ns / NS_PER_SECOND;
    int64_t day = time_ns / NS_PER_MS / DAY_MS;
    struct tm fields;
    if (period != MONTHLY)
        return period == DAILY ? day : (day + MONDAY_TO_THURSDAY) / 7;
    gmtime_r(&seconds, &fields);
    return (int64_t)fields.tm_year * 12 + fields.tm_mon;
}

const char *scheduled_name(struct arena *arena, const char *claim_name, int64_t time_ns,
                           int64_t sequence)
{
    time_t seconds = time_ns / NS_PER_SECOND;
    struct tm fields;
    char stamp[32];
    strftime(stamp, sizeof(stamp), "%Y%m%d-%H%M%S", gmtime_r(&seconds, &fields));
    return arena_printf(arena, "%s-%s-%" PRId64,
                        kube_name_prefix(arena, claim_name, LONGEST_CLAIM_PART), stamp, sequence);
}

int64_t scheduled_sequence(struct arena *arena, const char *name, const char *claim_name)
{
    static const char shape[] = "-00000000-000000-";
    const size_t shape_length = sizeof shape - 1;
    const char *last_dash = name ? strrchr(name, '-') : NULL;
    if (!last_dash || (size_t)(last_dash - name) < shape_length)
        return 0;
    const char *stamp = last_dash + 1 - shape_length;
    for (size_t i = 0; i < shape_length; i++)
        if (shape[i] == '-' ? stamp[i] != '-' : !isdigit((unsigned char)stamp[i]))
            return 0;
    if (claim_name &&
        str_after(name, kube_name_prefix(arena, claim_name, LONGEST_CLAIM_PART)) != stamp)
        return 0;
    int64_t sequence;
    return parse_count(last_dash + 1, &sequence) ? sequence : 0;
}
