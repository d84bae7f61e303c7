// Drives a fuzzer without libFuzzer, whose runs differ from each other: its seeds, then the same
// mutations of them every time. FUZZ_RUNS sets how many.
#include <signal.h>
#include <stdio.h>

#include "fuzz.h"
#include "seeded.h"

enum { DEFAULT_RUNS = 2000, MOST_SEEDS = 16, LONGEST_PIECE = 32 };

static struct buf seeds[MOST_SEEDS];
static size_t seed_count;
static long run;

void fuzz_add_seed(const void *bytes, size_t size)
{
    CHECK(seed_count < MOST_SEEDS && size > 0);
    buf_add(&seeds[seed_count++], bytes, size);
}

// Replaces up to `removed` bytes at `at`.
static void replace(struct buf *input, size_t at, size_t removed, const char *bytes, size_t size)
{
    struct buf changed = {0};
    size_t rest = at + removed < input->length ? at + removed : input->length;
    buf_add(&changed, input->data, at);
    buf_add(&changed, bytes, size);
    buf_add(&changed, input->data + rest, input->length - rest);
    buf_free(input);
    *input = changed;
}

static void mutate(struct buf *input, uint64_t *state)
{
    char byte = (char)seeded_next(state);
    const char *word = fuzz_words[seeded_below(state, strv_length(fuzz_words))];
    const struct buf *other = &seeds[seeded_below(state, seed_count)];
    size_t from = seeded_below(state, other->length);
    size_t piece = 1 + seeded_below(state, other->length - from) % LONGEST_PIECE;
    const struct {
        size_t removed;
        const char *bytes;
        size_t size;
    } edits[] = {
        {1, &byte, 1},
        {0, word, strlen(word)},
        {strlen(word), word, strlen(word)},
        {0, other->data + from, piece},
        {piece, other->data + from, piece},
        {piece, "", 0},
    };
    size_t edit = seeded_below(state, ARRAY_LEN(edits));
    replace(input, seeded_below(state, input->length + 1), edits[edit].removed, edits[edit].bytes,
            edits[edit].size);
}

// In an allocation of its exact size, so that a read past its end is seen.
static bool try_input(const struct buf *input)
{
    auto_free char *exact = memcpy(xmalloc(input->length), input->data, input->length);
    return fuzz_run(exact, input->length);
}

static void name_the_run(int signal_number)
{
    // NOLINTNEXTLINE(bugprone-signal-handler): only abort() raises it
    fprintf(stderr, "in run %ld, where 0 stands for the seeds\n", run);
}

int main(void)
{
    auto_arena struct arena arena = {0};
    const char *wanted = getenv("FUZZ_RUNS");
    long runs = wanted ? atol(wanted) : DEFAULT_RUNS, accepted = 0;
    signal(SIGABRT, name_the_run);
    fuzz_seeds(&arena);
    if (!seed_count) {
        puts("[  SKIPPED ] 1 fuzzer, which needs root");
        return 0;
    }
    for (size_t i = 0; i < seed_count; i++)
        CHECK(try_input(&seeds[i]));
    for (uint64_t state = 0; run++ < runs;) {
        auto_buf struct buf input = {0};
        const struct buf *seed = &seeds[seeded_below(&state, seed_count)];
        buf_add(&input, seed->data, seed->length);
        for (uint64_t edits = 1 + seeded_below(&state, 3); edits; edits--)
            mutate(&input, &state);
        accepted += try_input(&input);
    }
    // Both sides of the front door were tried.
    CHECK(accepted > 0 && accepted < runs);
    printf("[  PASSED  ] %ld inputs, %ld accepted\n", runs, accepted);
    return 0;
}
