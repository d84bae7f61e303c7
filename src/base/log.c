#include "base/log.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "base/file.h"
#include "base/str.h"

static enum log_level threshold = LOG_LEVEL_INFO;
static bool journal;

void log_setup(enum log_level most_verbose, bool for_journal)
{
    threshold = most_verbose;
    journal = for_journal;
}

static void add_prefix(struct buf *line, enum log_level level)
{
    static const char *const names[] = {[LOG_LEVEL_ERROR] = "error",
                                        [LOG_LEVEL_WARN] = "warn",
                                        [LOG_LEVEL_INFO] = "info",
                                        [LOG_LEVEL_DEBUG] = "debug"};
    if (journal) {
        buf_printf(line, "<%d>", level);
        return;
    }
    struct timespec now;
    struct tm utc;
    clock_gettime(CLOCK_REALTIME, &now);
    gmtime_r(&now.tv_sec, &utc);
    buf_printf(line, "%02d:%02d:%02d.%03ld %-5s ", utc.tm_hour, utc.tm_min, utc.tm_sec,
               now.tv_nsec / 1000000, names[level]);
}

void log_write(enum log_level level, const char *format, ...)
{
    if (level > threshold)
        return;
    int saved_errno = errno;
    char message[1024];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);

    struct buf line = {0};
    add_prefix(&line, level);
    str_add_printable(&line, message);
    buf_add_char(&line, '\n');
    file_write_all(STDERR_FILENO, line.data, line.length);
    buf_free(&line);
    errno = saved_errno;
}
