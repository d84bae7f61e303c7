// The configuration's `backup:` mapping; docs/backup.md describes its keys.
#pragma once

#include "codec/json.h"

struct backup_window {
    int64_t start_ms, length_ms; // from midnight UTC; no length if there is no window
};

// The strings are NULL unless they are set. A file's name without a slash is a systemd credential.
struct backup_settings {
    const char *repository, *password_file, *credentials_file, *ca_file, *proxy;
    int64_t interval_ms, overdue_after_ms, check_interval_ms;
    struct backup_window window;
    int64_t bytes_per_second, check_percent;
    int64_t keep_last, keep_periods[3]; // days, weeks and months
};

// Takes NULL. Errors start with the key, and never quote an address, which may hold a password.
int backup_settings_read(struct arena *arena, const struct json *mapping,
                         struct backup_settings *ret, struct err *err);
