// Fresh usage figures and faults for a person who asks. The quick checks of all items run beside
// the walks of directories, each on one volume at a time, so that mounts are not held up. Whoever
// asks waits only briefly: a long walk goes on for the next time.
#pragma once

#include "volume/volume.h"

struct survey;

struct survey *survey_new(uv_loop_t *loop, struct volumes *volumes);
// `done` runs once, perhaps inside this call, and does so at once if `survey` is NULL. Figures that
// are a few seconds old will do.
void survey_refresh(struct survey *survey, void (*done)(void *context), void *context);
// For how long the quick checks have been running, if whoever asked has given up on them; else 0.
int64_t survey_overrun_ms(const struct survey *survey);
// Runs the callbacks that are still due.
void survey_stop(struct survey *survey);
// Once the loop has run dry.
void survey_free(struct survey *survey);
