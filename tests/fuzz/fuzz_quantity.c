// Quantities, and the times and durations beside them: what is accepted reads back the same once
// written, and a quantity is what floating point makes of it, rounded up.
#include "codec/quantity.h"
#include "codec/times.h"
#include "fuzz.h"

const char *const fuzz_words[] = {"Ki",
                                  "Gi",
                                  "Ei",
                                  "E",
                                  "m",
                                  "n",
                                  "e-",
                                  "e18",
                                  ".",
                                  "000000",
                                  "9223372036854775807",
                                  "ms",
                                  "d",
                                  "2262-04-11T23:47:16",
                                  "1677-09-21T00:12:44",
                                  "+23:59",
                                  NULL};

void fuzz_seeds(struct arena *arena)
{
    FUZZ_SEED("10Gi");
    FUZZ_SEED("+1.5G");
    FUZZ_SEED("12e6");
    FUZZ_SEED("1h30m");
    FUZZ_SEED("2026-01-02T03:04:05.678+01:00");
}

static long double estimate(const char *text)
{
    static const char units[] = "num kMGTPE";
    char *suffix;
    long double value = strtold(text, &suffix);
    if (!*suffix)
        return value;
    bool binary = suffix[1] == 'i';
    long power = strchr(units, *suffix == 'K' ? 'k' : *suffix) - units - 3;
    for (; power < 0; power++)
        value /= 1000;
    for (; power > 0; power--)
        value *= binary ? 1024 : 1000;
    return value;
}

static bool check_quantity(const char *text)
{
    int64_t bytes, again;
    if (!quantity_parse(text, &bytes))
        return false;
    long double expected = estimate(text), error = expected / 1e15L;
    CHECK(bytes >= 0 && bytes >= expected - error && bytes <= expected + error + 1);
    CHECK(quantity_parse(quantity_format(bytes).text, &again) && again == bytes);
    CHECK(str_ends_with(quantity_human(bytes).text, "B"));
    return true;
}

static bool check_time(const char *text)
{
    int64_t ns, again;
    if (!time_parse(text, &ns))
        return false;
    CHECK(time_parse(time_format_micro(ns).text, &again) && again <= ns && ns - again < 1000);
    return true;
}

static bool check_duration(const char *text)
{
    int64_t ms, again;
    if (!duration_parse(text, &ms))
        return false;
    CHECK(ms >= 0 && (!duration_parse(duration_human(ms).text, &again) || again <= ms));
    return true;
}

bool fuzz_one(struct arena *arena, const char *bytes, size_t size)
{
    auto_free char *text = strndup(bytes, size);
    return check_quantity(text) + check_time(text) + check_duration(text) > 0;
}
