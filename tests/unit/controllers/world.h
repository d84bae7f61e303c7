// Builds a view and a reconcile context from a row's text, with no server, disk or loop.
#pragma once

#include "rows.h"

struct world {
    struct arena arena;
    struct map objects[CACHE_COUNT], provisions_in_flight;
    struct view view;
    struct reconcile_context ctx;
};

// Fails the test if the text names an unknown entry or field. One world exists at a time.
void world_build(struct world *world, const struct table *table, const char *text);
void world_free(struct world *world);
