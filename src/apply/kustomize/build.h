// The state of one build, its limits and its files.
//
// Any lookup may pass a limit, and any fault refuses the whole tree, so build_refuse jumps out of
// the build. Every function in this directory that takes a build may do so, and therefore keeps
// its memory in the build alone.
#pragma once

#include <setjmp.h>

#include "apply/own_files.h"
#include "apply/plan.h"
#include "base/map.h"
#include "base/str.h"

struct place {
    const char *file; // of the kustomization, or of another file that is being read
    unsigned line;
    const char *directory; // of the kustomization; empty, or with a final slash
    int depth;
};

struct build {
    struct apply_plan *plan;
    struct bundle *bundle;
    struct own_usage *usage;
    const char *root;
    struct place place;
    const struct resource *subject; // what a message is about, or NULL
    bool exact; // the tree has a field that the first release refused; see value_settle
    // For one step at a time.
    struct arena scratch; // which any new or settled value may empty
    struct arena lists;   // of a strategic merge
    struct buf buffer;
    struct map index;
    jmp_buf refused;
};

_Noreturn void build_refuse(struct build *build, const char *format, ...) PRINTF(2, 3);
// Says what kustomize would do, where Orlop keeps the user's data or what a release of its own
// took.
void build_note(struct build *build, const char *what);
// Any other note.
void build_remark(struct build *build, const char *remark);
// Messages from here on are about this entry of the kustomization.
void build_enter(struct build *build, const struct json *entry);

void build_count_steps(struct build *build, size_t steps);
void build_count_bytes(struct build *build, size_t bytes);
void build_check_usage(struct build *build);
// These count against the limits, and last as long as the plan.
void *build_alloc(struct build *build, size_t size);
char *build_copy_text(struct build *build, const char *text, size_t length);
char *build_printf(struct build *build, const char *format, ...) PRINTF(2, 3);
// Compares two strings, and counts the work.
bool build_same(struct build *build, const char *a, const char *b);
// Splits at each separator that no backslash precedes. NULL-terminated.
const char **build_split(struct build *build, const char *path, char separator);

// Resolves a path that the kustomization names.
const char *build_path(struct build *build, const char *name);
// Whether the path leads into the kustomization's directory; or, with `upwards`, to one above it.
bool build_is_within(struct build *build, const char *path, bool upwards);
// Fills the buffer. A secret's path may be a misplaced value, so no message quotes it.
void build_read(struct build *build, const char *path, bool secret);
// The same for a file that must lie in the kustomization's directory. Returns its path.
const char *build_read_within(struct build *build, const char *name, bool secret);
// If the buffer is empty, as a full disk leaves a file, says so and holds back --prune.
void build_doubt_empty_file(struct build *build);
// The documents in the buffer; see yaml_read_verbatim.
struct json *build_parse(struct build *build, const char *name, bool verbatim);
// The only document in the buffer, with kubectl's types; NULL if there is none.
struct json *build_parse_one(struct build *build, const char *name);

// Whether one of the words, which spaces separate, is `word`.
bool words_contain(const char *words, const char *word);
