// Failures travel as a negative errno plus a message. Each layer adds what it was attempting;
// the reconciler, CSI handler or CLI reports once.
#pragma once

#include <errno.h>

#include "base/memory.h"

struct err {
    int code; // negative errno; 0 while nothing has failed
    char msg[512];
};

void err_format(struct err *err, int code, const char *format, ...) PRINTF(3, 4);
void err_format_errno(struct err *err, const char *format, ...) PRINTF(2, 3);
void err_prefix(struct err *err, const char *format, ...) PRINTF(2, 3);

// These three evaluate to the negative code. They are macros so that analyzers can see that.
#define err_set(err, negative_errno, ...)                                                          \
    (err_format(err, negative_errno, __VA_ARGS__), err_code(err))
// For a system call that just failed: takes errno and appends its text.
#define err_sys(err, ...) (err_format_errno(err, __VA_ARGS__), err_code(err))
// Puts "context: " before the message.
#define err_wrap(err, ...) (err_prefix(err, __VA_ARGS__), err_code(err))

static inline int err_code(const struct err *err)
{
    return err->code < 0 ? err->code : -EIO;
}
