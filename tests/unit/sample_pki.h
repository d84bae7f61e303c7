// Certificates and P-256 keys that are well formed but unsigned, for tests of the readers.
#pragma once

#include "base/arena.h"
#include "net/tls/certificate.h"

// Valid from 1999-01-01 to 2050-01-01, for the key of that number. `names` is NULL-terminated, and
// `purpose` is the last number of an extended key usage (1 server, 2 client), or 0 for none.
struct der sample_certificate(struct arena *arena, int key, const char *const *names, int purpose);
struct der sample_key(struct arena *arena, int key);
const char *sample_base64(struct arena *arena, const void *bytes, size_t size);
const char *sample_pem(struct arena *arena, const char *label, struct der der);
