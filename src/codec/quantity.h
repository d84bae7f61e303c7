// Byte counts as Kubernetes writes them ("10Gi", "1.5G", "1e6") and as people read them.
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct quantity_text {
    char text[24];
};

// Rounds a fraction up. False for anything malformed, negative or beyond INT64_MAX.
bool quantity_parse(const char *text, int64_t *ret_bytes);
// Exact, in the largest binary unit that divides it: "1536Mi".
struct quantity_text quantity_format(int64_t bytes);
// Rounded: "1.5 GiB".
struct quantity_text quantity_human(int64_t bytes);
