// Base64, as Secrets, kubeconfigs and PEM use it.
#pragma once

#include "base/buf.h"

// Appends the text, padded and on one line.
void base64_encode(const void *bytes, size_t size, struct buf *out);
