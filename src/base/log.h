// One line per message on standard error, from any thread. Control characters are escaped, so
// users' text cannot forge a line.
#pragma once

#include <stdbool.h>

#include "base/memory.h"

// The values are syslog's.
enum log_level { LOG_LEVEL_ERROR = 3, LOG_LEVEL_WARN = 4, LOG_LEVEL_INFO = 6, LOG_LEVEL_DEBUG = 7 };

// For the journal, lines start with "<level>"; otherwise with the time and the level's name.
void log_setup(enum log_level most_verbose, bool for_journal);
void log_write(enum log_level level, const char *format, ...) PRINTF(2, 3);

#define log_error(...) log_write(LOG_LEVEL_ERROR, __VA_ARGS__)
#define log_warn(...) log_write(LOG_LEVEL_WARN, __VA_ARGS__)
#define log_info(...) log_write(LOG_LEVEL_INFO, __VA_ARGS__)
#define log_debug(...) log_write(LOG_LEVEL_DEBUG, __VA_ARGS__)
