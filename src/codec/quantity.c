#include "codec/quantity.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/str.h"

static const char binary_units[] = "KMGTPE";

// A suffix multiplies by 2^shift and 10^exponent.
static bool parse_suffix(const char *suffix, int *shift, long *exponent)
{
    static const char decimal_units[] = "num kMGTPE";
    if (!*suffix)
        return true;
    const char *unit = strchr(binary_units, *suffix);
    if (unit && str_eq(suffix + 1, "i")) {
        *shift = 10 * (int)(unit - binary_units + 1);
        return true;
    }
    unit = strchr(decimal_units, *suffix);
    if (unit && *unit != ' ' && !suffix[1]) {
        *exponent += 3 * (unit - decimal_units - 3);
        return true;
    }
    if (tolower((unsigned char)*suffix) != 'e' || !suffix[1] || isspace((unsigned char)suffix[1]))
        return false;
    char *end;
    long power = strtol(suffix + 1, &end, 10);
    if (*end || power < -1000 || power > 1000)
        return false;
    *exponent += power;
    return true;
}

bool quantity_parse(const char *text, int64_t *ret_bytes)
{
    if (!text)
        return false;
    unsigned __int128 value = 0;
    long exponent = 0;
    int digits = 0, shift = 0;
    bool in_fraction = false;
    for (text += *text == '+'; isdigit((unsigned char)*text) || (*text == '.' && !in_fraction);
         text++) {
        if (*text == '.') {
            in_fraction = true;
            continue;
        }
        value = value * 10 + (unsigned)(*text - '0');
        exponent -= in_fraction;
        digits++;
        if (value >> 100)
            return false;
    }
    if (!digits || !parse_suffix(text, &shift, &exponent) || value >> (127 - shift))
        return false;
    value <<= shift;
    for (; exponent < 0; exponent++)
        value = (value + 9) / 10;
    for (; exponent > 0 && value <= INT64_MAX; exponent--)
        value *= 10;
    if (value > INT64_MAX)
        return false;
    *ret_bytes = (int64_t)value;
    return true;
}

struct quantity_text quantity_format(int64_t bytes)
{
    struct quantity_text out;
    int unit = -1;
    for (; bytes && bytes % 1024 == 0; unit++)
        bytes /= 1024;
    if (unit < 0)
        snprintf(out.text, sizeof out.text, "%" PRId64, bytes);
    else
        snprintf(out.text, sizeof out.text, "%" PRId64 "%ci", bytes, binary_units[unit]);
    return out;
}

struct quantity_text quantity_human(int64_t bytes)
{
    struct quantity_text out;
    double value = (double)bytes;
    int unit = -1;
    for (; value >= 1023.5; unit++)
        value /= 1024;
    if (unit < 0)
        snprintf(out.text, sizeof out.text, "%" PRId64 " B", bytes);
    else
        snprintf(out.text, sizeof out.text, "%.*f %ciB", value < 9.95, value, binary_units[unit]);
    return out;
}
