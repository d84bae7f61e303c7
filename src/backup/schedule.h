// When a box backs up. Its store's id gives it a time of its own, so that boxes which share a link
// or a bucket do not start together. Pure.
#pragma once

#include "config/backup.h"

// How long ago the current interval began for this store.
int64_t schedule_ms_into_interval(const struct backup_settings *settings, const char *store_id,
                                  int64_t now_ms);
// 0 outside the window, and INT64_MAX if there is none.
int64_t schedule_ms_left_in_window(const struct backup_settings *settings, int64_t now_ms);
// How long after the daemon's start it first looks for work: boxes also boot together.
int64_t schedule_first_delay_ms(const struct backup_settings *settings, const char *store_id);
// How often it looks from then on.
int64_t schedule_tick_ms(const struct backup_settings *settings);

// The directory in the store for what is known of a repository: "backup/" and a hash of its
// address.
const char *backup_directory_of(struct arena *arena, const char *repository);

#define BACKUP_DIRECTORY "backup"
#define BACKUP_STATE_FILE "state.json"
enum { BACKUP_MOST_STATE_BYTES = 16 * 1024 * 1024 };
