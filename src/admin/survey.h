// Fresh usage figures for a person who asks. One volume is measured at a time, so that mounts are
// not held up, and whoever asks waits only briefly: a long walk goes on for the next time.
#pragma once

#include "volume/volume.h"

struct survey;

struct survey *survey_new(uv_loop_t *loop, struct volumes *volumes);
// `done` runs once, perhaps inside this call, and does so at once if `survey` is NULL. Figures that
// are a few seconds old will do.
void survey_refresh(struct survey *survey, void (*done)(void *context), void *context);
// Runs the callbacks that are still due.
void survey_stop(struct survey *survey);
// Once the loop has run dry.
void survey_free(struct survey *survey);
