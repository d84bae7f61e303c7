// Saving an export in a file.
#pragma once

#include "cli/relay.h"

struct export_file {
    const char *path;
    bool with_checksum; // also writes PATH.sha256, as sha256sum would
};

// The file has mode 0600, and appears only once it is whole and flushed.
int export_to_file(const struct export_file *file, const char *socket, const char *method,
                   const struct json *params, struct arena *arena, struct json **ret_result,
                   struct err *err);
