#include "codec/yaml_scalar.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>

#include "base/str.h"

#define DIGITS "0123456789"

static bool is_one_of(const char *text, const char *words)
{
    size_t length = strlen(text);
    while (*words) {
        size_t word_length = strcspn(words, " ");
        if (word_length == length && memcmp(words, text, length) == 0)
            return true;
        words += word_length + (words[word_length] == ' ');
    }
    return false;
}

static const char *integer_literal(struct arena *arena, const char *text)
{
    bool negative = *text == '-', has_sign = negative || *text == '+';
    text += has_sign;
    int base = *text == '0' ? 8 : 10;
    if (*text == '0' && text[1] && strchr("xXoObB", text[1])) {
        base = tolower(text[1]) == 'x' ? 16 : tolower(text[1]) == 'o' ? 8 : 2;
        text += 2;
    }
    if (!*text || text[strspn(text, DIGITS "abcdefABCDEF")])
        return NULL;
    char *end;
    errno = 0;
    unsigned long long value = strtoull(text, &end, base);
    if (*end || errno || (has_sign && value > (unsigned long long)INT64_MAX + negative))
        return NULL;
    return arena_printf(arena, "%s%llu", negative && value ? "-" : "", value);
}

static const char *float_literal(struct arena *arena, const char *text)
{
    if (text[strspn(text, DIGITS "+-.eE")])
        return NULL;
    char *end;
    double value = strtod(text, &end);
    if (*end || end == text || isinf(value))
        return NULL;
    if (value > -1e18 && value < 1e18 && value == (double)(long long)value)
        return arena_printf(arena, "%lld", (long long)value);
    char shortest[32];
    for (int digits = 1; digits <= 17; digits++) {
        snprintf(shortest, sizeof shortest, "%.*g", digits, value);
        if (strtod(shortest, NULL) == value)
            break;
    }
    return arena_strdup(arena, shortest);
}

static const char *number_literal(struct arena *arena, const char *text)
{
    if (!strchr(DIGITS "+-.", *text))
        return NULL;
    auto_free char *digits = xstrdup(text);
    char *out = digits;
    for (; *text; text++)
        if (*text != '_')
            *out++ = *text;
    *out = '\0';
    const char *literal = integer_literal(arena, digits);
    return literal ? literal : float_literal(arena, digits);
}

struct json *yaml_scalar_resolve(struct arena *arena, const char *text)
{
    if (!*text || is_one_of(text, "~ null Null NULL"))
        return json_new(arena, JSON_NULL);
    if (is_one_of(text, "y Y yes Yes YES true True TRUE on On ON"))
        return json_build(arena, "%d", true);
    if (is_one_of(text, "n N no No NO false False FALSE off Off OFF"))
        return json_build(arena, "%d", false);
    if (is_one_of(text, ".nan .NaN .NAN") ||
        is_one_of(text + (*text == '+' || *text == '-'), ".inf .Inf .INF"))
        return NULL;
    const char *number = number_literal(arena, text);
    struct json *value = json_build(arena, "%s", number ? number : text);
    if (number)
        value->type = JSON_NUMBER;
    return value;
}
