// The store's directory of arrivals: whole items that wait for a change in another pool before they
// are put in place or dropped. volume/ops/arrivals.c decides which. An older release does not look
// there.
#pragma once

#include "store/store.h"

#define ARRIVING_DIRECTORY "arriving"

enum arrival_kind { ARRIVAL_OF_VOLUME, ARRIVAL_OF_SNAPSHOT, ARRIVAL_OF_GROUP_MEMBER };

// "arriving/KIND_ID"
const char *arrival_path(struct arena *arena, enum arrival_kind kind, const char *id);
// The id within a name of that directory, or NULL if it is no arrival's.
const char *arrival_name_parse(const char *name, enum arrival_kind *ret_kind);

// The rest block.

// Renames a sealed draft to such a path. arrivals_flush makes that durable.
int arrival_put(const struct store *store, struct draft *draft, const char *path, struct err *err);
int arrivals_flush(const struct store *store, struct err *err);
// Moves it to the trash. Succeeds if it is not there.
int arrival_drop(const struct store *store, const char *path, struct err *err);
