// Remedies for errors of the host: a full or failing disk, or a lack of descriptors.
#pragma once

#include <stdbool.h>

#include "base/err.h"

// Whether the call failed for a lack of descriptors or memory. Such an error says nothing about the
// file, so it must never be taken to mean that the file is gone.
static inline bool is_shortage(int code)
{
    return code == -EMFILE || code == -ENFILE || code == -ENOMEM;
}

// For a negative errno that tells of a full, read-only or failing disk or a lack of descriptors;
// else NULL.
const char *remedy_for(int code);
// Appends the remedy to a message that ends in the bare text of such an errno.
void remedy_append(struct err *err);
