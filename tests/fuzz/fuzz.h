// Each fuzz_NAME.c defines fuzz_words, fuzz_seeds and fuzz_one. libfuzzer.c or replay.c drives it.
#pragma once

#include <stdbool.h>
#include <uv.h>

#include "base/file.h"
#include "base/str.h"
#include "codec/json.h"

// The dictionary, NULL-terminated.
extern const char *const fuzz_words[];
// Runs once, first, and calls fuzz_add_seed. fuzz_one must accept every seed.
void fuzz_seeds(struct arena *arena);
// Returns whether Orlop accepted the input, which has no NUL after it.
bool fuzz_one(struct arena *arena, const char *bytes, size_t size);

// The driver's part.
void fuzz_add_seed(const void *bytes, size_t size);
#define FUZZ_SEED(literal) fuzz_add_seed(literal, sizeof(literal) - 1)
// A seed that has ' for each ".
void fuzz_add_json_seed(const char *text);

_Noreturn void fuzz_fail(const char *file, int line, const char *property);
#define CHECK(property) ((property) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #property))

// Calls fuzz_one with an arena, and checks that it leaves no descriptor open.
bool fuzz_run(const void *bytes, size_t size);
// A path inside the fuzzer's temporary folder, which goes when the process ends.
const char *fuzz_path(struct arena *arena, const char *name);
void fuzz_write_file(const char *path, const void *bytes, size_t size);
// Takes what comes before the next `separator` off the input. False once nothing is left. In the
// part, "@0" to "@9" become those of the `values` that exist: ids, which no mutation would find.
bool fuzz_take_part(const char **bytes, size_t *size, char separator, const char *const *values,
                    struct buf *ret);
// For a call that failed: its code and its message are both set.
bool fuzz_is_explained(int result, const struct err *err);
// Also ignores SIGPIPE, as the daemon does.
void fuzz_start_loop(uv_loop_t *loop);
// Runs the loop until the server at `path` has taken the bytes, answered and hung up. The bytes go
// in two writes, so that messages also arrive in pieces. `idle` runs between iterations of the
// loop, and may be NULL.
void fuzz_converse(uv_loop_t *loop, const char *path, const char *bytes, size_t size,
                   void (*idle)(void), struct buf *answer);
