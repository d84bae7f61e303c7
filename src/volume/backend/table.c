// Nothing else belongs in this file, so that a test can link a longer table in its place.
#include "volume/backend/table.h"

const struct backend *const backends[] = {BACKENDS(BACKEND_POINTER) NULL};
