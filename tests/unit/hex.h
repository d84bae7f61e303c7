// Test vectors in hexadecimal.
#pragma once

#include "unit.h"

#include <stdio.h>

#include "base/buf.h"

// Returns the number of bytes.
static inline size_t from_hex(const char *text, void *out)
{
    size_t size = strlen(text) / 2;
    for (size_t i = 0; i < size; i++)
        assert_int_equal(sscanf(text + 2 * i, "%2hhx", (unsigned char *)out + i), 1);
    return size;
}

static inline void assert_hex(const void *bytes, size_t size, const char *expected)
{
    auto_buf struct buf text = {0};
    for (size_t i = 0; i < size; i++)
        buf_printf(&text, "%02x", ((const unsigned char *)bytes)[i]);
    assert_string_equal(buf_text(&text), expected);
}
