#include "base/err.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

// Formats into a copy, so that the arguments may point into err->msg.
static void compose(struct err *err, const char *format, va_list args, const char *cause)
{
    char text[sizeof err->msg];
    size_t length = (size_t)vsnprintf(text, sizeof text, format, args);
    if (cause && length < sizeof text)
        snprintf(text + length, sizeof text - length, ": %s", cause);
    snprintf(err->msg, sizeof err->msg, "%s", text);
}

void err_format(struct err *err, int code, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    err->code = code;
    compose(err, format, args, NULL);
    va_end(args);
}

void err_format_errno(struct err *err, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    err->code = errno ? -errno : -EIO;
    compose(err, format, args, strerror(-err->code));
    va_end(args);
}

void err_prefix(struct err *err, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    compose(err, format, args, err->msg);
    va_end(args);
}
