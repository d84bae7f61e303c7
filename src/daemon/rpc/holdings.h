// A pool's space by claim: what each volume and its snapshots take, as last measured.
#pragma once

#include "daemon/rpc/admin.h"

// One volume with its snapshots, or the snapshots of a volume that has gone.
struct holding {
    const char *volume_id;
    const struct record *volume;     // NULL if it has gone
    const struct record **snapshots; // oldest first, and NULL-terminated
    int64_t snapshot_only_bytes, owed_bytes;
    bool is_measured; // all its snapshots are
};

// Sorted by id, and ended by one without `volume_id`.
const struct holding *holdings_list(const struct pool *pool, struct arena *arena);
// Audits the pools that are present and need it. `done` runs once, perhaps inside this call, when
// that has ended or after `timeout_ms`; `failure` is then NULL if the figures are fresh, and else
// says why not.
void holdings_measure(const struct admin *admin, bool (*needs_it)(const struct pool *pool),
                      int64_t timeout_ms, void (*done)(void *context, const char *failure),
                      void *context);
