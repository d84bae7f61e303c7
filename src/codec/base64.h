// Base64, as Secrets, kubeconfigs and PEM use it.
#pragma once

#include <stdbool.h>

#include "base/buf.h"

// Appends the text, padded and on one line.
void base64_encode(const void *bytes, size_t size, struct buf *out);
// Appends the bytes. White space is skipped; false for anything else that is not base64.
bool base64_decode(const char *text, size_t length, struct buf *out);
