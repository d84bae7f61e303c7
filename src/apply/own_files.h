// Which of the user's files are read, and how much of them in one run.
#pragma once

#include "codec/json.h"

enum {
    OWN_MAX_BYTES = 16 * 1024 * 1024, // of all files together
    OWN_MAX_OBJECTS = 5000,
    OWN_MAX_FILES = 5000,
    OWN_MAX_DIRECTORY_DEPTH = 10,
    OWN_MAX_MADE_BYTES = 32 * 1024 * 1024, // by patches, generators and transformers
    OWN_MAX_STEPS = 100 * 1000 * 1000,     // of their work; a step is about one comparison
};

#define OWN_TOO_MUCH                                                                               \
    "the manifests exceed 16 MiB, 5000 files or 5000 objects in all; apply them in parts"
#define OWN_TOO_DEEP "directories or kustomizations are nested more than 10 deep; is there a loop?"

struct own_usage {
    size_t bytes, files, objects, made_bytes, steps;
    bool full;
    struct kustomize_visit *visits;          // newest first
    const struct field_specs *default_specs; // made by the first kustomization, for all
};

// Counts a text that was parsed. YAML aliases can make its documents far larger than itself.
void own_usage_add_text(struct own_usage *usage, size_t length, const struct json *documents,
                        const struct json *problems);
// By bytes, files or objects. Sets `full`.
bool own_usage_is_exceeded(struct own_usage *usage);

bool own_is_directory(const char *path);
// The path of a directory's entry, or NULL if it is not one to read.
const char *own_entry_path(struct arena *arena, const char *directory, const char *name);
