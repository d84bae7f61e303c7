// Reads JSON of any length from a span, a part at a time. It is for documents whose bulk lies in
// arrays. Each call moves the span past what it has read, and returns -EBADMSG for what is not
// JSON.
#pragma once

#include "base/spool.h"
#include "codec/json.h"

enum { JSON_CURSOR_LARGEST_OBJECT = 2 * 1024 * 1024 };

// Reads an object. If its member `array_key` is an array, that comes out empty, and *ret_array is a
// span of its text; otherwise that span is empty. `array_key` may be NULL. With a NULL `ret`, the
// reading stops at the array.
int json_cursor_object(struct span *cursor, const char *array_key, struct arena *arena,
                       struct json **ret, struct span *ret_array);
// For a span that starts at an array: 1 if it has moved to the next element, or 0 at the end.
// Read each element with one of the other two. Only JSON may come before the array in its spool.
int json_cursor_next(struct span *array);
// Reads a string that has no escapes and is `size` - 1 bytes long.
int json_cursor_string(struct span *cursor, char *out, size_t size);
