// What a person can do about the faults of a sick host.
#pragma once

#include <stdbool.h>

#include "base/err.h"

// Such a failure tells nothing about the file that was asked for, least of all that it has gone.
static inline bool is_shortage(int code)
{
    return code == -EMFILE || code == -ENFILE || code == -ENOMEM;
}

// For a negative errno that tells of a full, read-only or failing disk or a lack of descriptors;
// else NULL.
const char *remedy_for(int code);
// Appends the remedy to a message that ends in the bare text of such an errno.
void remedy_append(struct err *err);
