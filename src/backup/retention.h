// Which backups have served their time. Pure.
#pragma once

#include "backup/catalog.h"
#include "config/backup.h"

// Sets `is_forgotten` on those of this store's backups that the settings do not keep, and returns
// their number. Each volume's backups count by themselves, in the order in which they were made. A
// group's stay as long as one member's does.
size_t retention_apply(struct catalog *catalog, const struct backup_settings *settings,
                       const char *store_id);
