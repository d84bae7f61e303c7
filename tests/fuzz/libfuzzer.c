// Drives a fuzzer with libFuzzer. At start it writes PROGRAM.dict, and its seeds to PROGRAM.corpus.
#include <stdio.h>
#include <sys/stat.h>

#include "fuzz.h"

static const char *program;
static long runs, accepted;

void fuzz_add_seed(const void *bytes, size_t size)
{
    static int count;
    auto_free char *path = xprintf("%s.corpus/seed-%d", program, count++);
    fuzz_write_file(path, bytes, size);
}

static void write_dictionary(const char *path)
{
    auto_buf struct buf text = {0};
    for (const char *const *word = fuzz_words; *word; word++) {
        buf_add_char(&text, '"');
        for (const char *c = *word; *c; c++)
            buf_printf(&text, "\\x%02x", (unsigned char)*c);
        buf_add_text(&text, "\"\n");
    }
    fuzz_write_file(path, text.data, text.length);
}

static void print_counts(void)
{
    fprintf(stderr, "accepted: %ld of %ld\n", accepted, runs);
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    auto_arena struct arena arena = {0};
    program = (*argv)[0];
    mkdir(arena_printf(&arena, "%s.corpus", program), 0755);
    write_dictionary(arena_printf(&arena, "%s.dict", program));
    fuzz_seeds(&arena);
    return atexit(print_counts);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    runs++;
    accepted += fuzz_run(bytes, size);
    return 0;
}
