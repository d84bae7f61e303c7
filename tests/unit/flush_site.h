// Tells one flush in the source from another.
#pragma once

// The calls that have led to a wrapper of fsync or the like, up to the first function that decides
// to flush and does not merely pass the wish on: "dir_flush:85 < seal_draft:91". Equal sites are
// one pointer, which lasts. One thread at a time.
const char *flush_site_of_caller(void);
