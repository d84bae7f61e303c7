// How Orlop cuts files into blobs.
#pragma once

#include "crypto/sha256.h"

// restic restores as a hole only a blob of exactly this many zeros.
enum { CHUNK_BYTES = 512 * 1024 };

// A hole takes room in a tree, and time, so those of one volume are limited.
#define MOST_HOLE_BYTES (INT64_C(4) << 40)

bool is_zero_chunk(const struct digest *id);
