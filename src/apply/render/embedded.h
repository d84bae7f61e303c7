// The files of vendor-manifests/, which the binary holds compressed.
#pragma once

#include "codec/json.h"

// An object whose members are named "DIRECTORY/FILE" and hold the files' text, in order of name.
struct json *embedded_files(struct arena *arena);

// Written by tools/embed-bundles.
extern const unsigned char embedded_gzip[];
extern const size_t embedded_gzip_size, embedded_plain_size;
