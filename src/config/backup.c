#include "config/backup.h"

#include <time.h>

#include "base/str.h"
#include "codec/quantity.h"
#include "codec/times.h"

#define DAY_MS (INT64_C(24) * 60 * 60 * 1000)

enum { LEAST_INTERVAL_MS = 1000, MOST_KEEP = 1000, LEAST_BYTES_PER_SECOND = 1000 };

enum form { REPOSITORY, FILE_NAME, PROXY, DURATION, WINDOW, RATE, PERCENT, COUNT, LEAST_ONE };

static const struct {
    char name[16];
    unsigned char offset, form;
} keys[] = {
    {"repository", offsetof(struct backup_settings, repository), REPOSITORY},
    {"passwordFile", offsetof(struct backup_settings, password_file), FILE_NAME},
    {"credentialsFile", offsetof(struct backup_settings, credentials_file), FILE_NAME},
    {"caFile", offsetof(struct backup_settings, ca_file), FILE_NAME},
    {"proxy", offsetof(struct backup_settings, proxy), PROXY},
    {"interval", offsetof(struct backup_settings, interval_ms), DURATION},
    {"overdueAfter", offsetof(struct backup_settings, overdue_after_ms), DURATION},
    {"window", offsetof(struct backup_settings, window), WINDOW},
    {"bandwidth", offsetof(struct backup_settings, bytes_per_second), RATE},
    {"keep", offsetof(struct backup_settings, keep_last), LEAST_ONE},
    {"keepDaily", offsetof(struct backup_settings, keep_periods[0]), COUNT},
    {"keepWeekly", offsetof(struct backup_settings, keep_periods[1]), COUNT},
    {"keepMonthly", offsetof(struct backup_settings, keep_periods[2]), COUNT},
    {"checkInterval", offsetof(struct backup_settings, check_interval_ms), DURATION},
    {"checkShare", offsetof(struct backup_settings, check_percent), PERCENT},
};

// Like the rest of this file's readers, it returns what was expected instead, or NULL.
static const char *read_repository(struct arena *arena, const char *text, const char **ret)
{
    text = str_or(str_after(text, "local:"), text);
    size_t length = strlen(text);
    while (length > 1 && text[length - 1] == '/')
        length--;
    *ret = arena_strndup(arena, text, length);
    if (*text == '/')
        return NULL;
    if (!str_after(text, "rest:") && !str_after(text, "s3:"))
        return "an absolute path, rest:https://HOST/PATH or s3:https://HOST/BUCKET/PREFIX";
    return strchr(text, '@') ? "an address without a login; put that into the credentials file"
                             : NULL;
}

static const char *read_window(const char *text, struct backup_window *ret)
{
    struct tm from = {0}, to = {0};
    const char *rest = strptime(text, "%H:%M - ", &from);
    rest = rest ? strptime(rest, "%H:%M", &to) : NULL;
    ret->start_ms = (from.tm_hour * 60 + from.tm_min) * INT64_C(60000);
    ret->length_ms =
        ((to.tm_hour * 60 + to.tm_min) * INT64_C(60000) - ret->start_ms + DAY_MS) % DAY_MS;
    return rest && !*rest && ret->length_ms ? NULL : "two times of day in UTC, such as 01:00-05:00";
}

static bool read_count(const char *text, const char *suffix, int64_t *ret)
{
    size_t digits = strspn(text, "0123456789");
    *ret = strtoll(text, NULL, 10);
    return digits && str_eq(text + digits, suffix) && *ret <= MOST_KEEP;
}

static const char *read_value(struct arena *arena, enum form form, const char *text, void *field)
{
    int64_t *number = field;
    switch (form) {
    case REPOSITORY:
        return read_repository(arena, text, field);
    case FILE_NAME:
        *(const char **)field = text;
        return *text == '/' || (*text && !strchr(text, '/'))
                   ? NULL
                   : "an absolute path, or the name of a systemd credential";
    case PROXY:
        *(const char **)field = text;
        return str_after(text, "http://") && !strchr(text, '@')
                   ? NULL
                   : "http://HOST:PORT, without a login; put that into the credentials file";
    case DURATION:
        return duration_parse(text, number) && *number >= LEAST_INTERVAL_MS &&
                       *number <= 366 * DAY_MS
                   ? NULL
                   : "a duration from 1s to 366d, such as 24h";
    case WINDOW:
        return read_window(text, field);
    case RATE:
        return quantity_parse(text, number) && (!*number || *number >= LEAST_BYTES_PER_SECOND)
                   ? NULL
                   : "bytes a second, from 1k on, such as 500Ki; or 0 for no limit";
    case PERCENT:
        return read_count(text, "%", number) && *number <= 100 ? NULL : "a share from 0% to 100%";
    case COUNT:
        return read_count(text, "", number) ? NULL : "a number from 0 to 1000";
    default:
        return read_count(text, "", number) && *number ? NULL : "a number from 1 to 1000";
    }
}

static int read_member(struct arena *arena, const struct json *member,
                       struct backup_settings *settings, struct err *err)
{
    const char *names[ARRAY_LEN(keys) + 1] = {0};
    for (size_t i = 0; i < ARRAY_LEN(keys); i++) {
        names[i] = keys[i].name;
        if (!str_eq(member->key, names[i]))
            continue;
        const char *expected = member->type == JSON_NULL
                                   ? NULL
                                   : read_value(arena, keys[i].form, str_or(member->text, ""),
                                                (char *)settings + keys[i].offset);
        return expected ? err_set(err, -EINVAL, "%s: expected %s", member->key, expected) : 0;
    }
    const char *nearest = str_nearest(member->key, names);
    return err_set(err, -EINVAL,
                   nearest ? "%.80s: unknown key (did you mean \"%s\"?)"
                           : "%.80s: unknown key; the manual's backup.md lists the keys",
                   member->key, nearest);
}

int backup_settings_read(struct arena *arena, const struct json *mapping,
                         struct backup_settings *ret, struct err *err)
{
    *ret = (struct backup_settings){.interval_ms = DAY_MS,
                                    .check_interval_ms = 7 * DAY_MS,
                                    .check_percent = 5,
                                    .keep_last = 7,
                                    .keep_periods = {7, 4, 6}};
    JSON_FOREACH (member, json_is(mapping, JSON_OBJECT) ? mapping : NULL) {
        if (json_member(mapping, member->key) != member)
            return err_set(err, -EINVAL, "%.80s: set twice; keep one of the two", member->key);
        if (read_member(arena, member, ret, err) < 0)
            return err_code(err);
    }
    // Outside its window a backup waits, for up to a day.
    if (!ret->overdue_after_ms)
        ret->overdue_after_ms =
            2 * (ret->window.length_ms && ret->interval_ms < DAY_MS ? DAY_MS : ret->interval_ms);
    return 0;
}
