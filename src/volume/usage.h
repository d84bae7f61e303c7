// Keeping the usage of directory volumes known, which the space accounts rest on. A survey measures
// in the background, one volume at a time. On the loop.
#pragma once

#include "volume/state.h"

// The volume's contents have changed. Any id will do.
void usage_survey(struct volumes *volumes, const char *id);
// Every volume whose figures are too old.
void usage_survey_expired(struct volumes *volumes);
