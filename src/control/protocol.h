// The control protocol, which docs/control-protocol.md describes: on each connection one request,
// any number of progress lines, and a result or an error. Each is a JSON object on a line.
#pragma once

#include "codec/json.h"

enum {
    CONTROL_VERSION = 1,
    CONTROL_MAX_REQUEST_BYTES = 64 * 1024,
    CONTROL_MAX_REPLY_BYTES = 64 * 1024 * 1024,
    CONTROL_MAX_CONNECTIONS = 64, // transfers may take half of them
    CONTROL_TIMEOUT_MS = 10000,   // for a client to send its request, and to take its result
};

// Adds {"version": CONTROL_VERSION, KEY: value} and a newline.
void control_write_line(struct buf *out, const char *key, const struct json *value);
// Reads a line of either direction; -EPROTONOSUPPORT if it is of another version.
int control_read_line(struct arena *arena, const char *text, size_t length, struct json **ret,
                      struct err *err);
// Errors travel by name, since errno values differ between architectures.
const char *control_error_name(int code);
int control_error_code(const char *name);
