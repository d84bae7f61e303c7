// When something last happened, in a form that shows a wrong clock: the time, the boot, and how
// long the machine had been up.
#pragma once

#include "codec/json.h"

// Gives the object the members `at`, `boot` and `uptimeMs`. `boot` is this boot's id.
void moment_set(struct arena *arena, struct json *object, const char *boot);
// The greater of what the two clocks say; -1 if the object has no moment.
int64_t moment_age_ms(const struct json *object, const char *boot);
// Whether it is known to lie within the last `ms`. A moment of an earlier boot that is dated after
// this boot began could be of any age.
bool moment_is_within(const struct json *object, const char *boot, int64_t ms);
