// Measuring how full one volume is. survey.h decides when. On the loop.
#pragma once

#include "volume/state.h"

typedef void usage_done_fn(void *context, const struct volume_usage *usage, const struct err *err);

// Whether the volume takes space as pods write, and its figures are too old for the account.
bool usage_is_stale(const struct item *volume);
// Whether volume_measure would walk the volume now, which can take minutes.
bool usage_needs_walk(const struct item *volume);
// Measures what an image's filesystem or a quota tells at once. Returns false, and starts nothing,
// for a volume that has neither, and for an image that another operation holds.
bool usage_measure_quickly(struct volumes *volumes, const struct record *volume,
                           usage_done_fn *done, void *context);
// Measures every volume on the disk that takes space as pods write, one after another and however
// fresh its figures are. `done` runs once, perhaps inside this call; `err` is the last failure, or
// NULL.
void usage_measure_all(struct disk *disk, void (*done)(void *context, const struct err *err),
                       void *context);
