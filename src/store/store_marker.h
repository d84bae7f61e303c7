// Telling a first boot from a missing data disk. The store marker is a small file outside the
// store, which notes that a store was seen at a path. These block.
#pragma once

#include "base/err.h"

// -ENOMEDIUM if what is at `store_path` may only be what lies under an unmounted disk. `found_id`
// is that of the store there, or NULL if there is none.
int store_marker_check(const char *marker_dir, const char *store_path, const char *found_id,
                       struct err *err);
// -ENOMEDIUM if there is no store at `store_path`, though one of the NULL-terminated directories
// has a store marker for it. The error names every such marker.
int store_markers_check(const char *const *marker_dirs, const char *store_path, struct err *err);
// Writes nothing if the store marker says so already.
int store_marker_note(const char *marker_dir, const char *store_path, const char *id,
                      struct err *err);
