// Keeping the usage of directory volumes known, which the space accounts rest on. A survey measures
// in the background, one volume at a time. On the loop.
#pragma once

#include "volume/state.h"

typedef void usage_done_fn(void *context, const struct volume_usage *usage, const struct err *err);

// The volume's contents have changed. Any id will do.
void usage_survey(struct volumes *volumes, const char *id);

// Whether volume_measure would walk the volume now, which can take minutes.
bool usage_needs_walk(const struct volumes *volumes, const struct record *volume);
// Measures what an image's filesystem or a quota tells at once. Returns false, and starts nothing,
// for a volume that has neither, and for an image that another operation holds.
bool usage_measure_quickly(struct volumes *volumes, const struct record *volume,
                           usage_done_fn *done, void *context);
