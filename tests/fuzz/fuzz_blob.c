// A compressed blob never grows past its stated length, and opens only under its own hash. Any
// input survives compression.
#include "fuzz.h"

#include "memory_target.h"
#include "restic/blob_reader.h"
#include "restic/compression.h"

enum { MOST_BYTES = 16 * 1024 };

const char *const fuzz_words[] = {"\x28\xb5\x2f\xfd",
                                  "\x50\x2a\x4d\x18",
                                  "\x01",
                                  "\x24",
                                  "\x70",
                                  "\xe0",
                                  "\xff\xff\xff\xff",
                                  NULL};

void fuzz_seeds(struct arena *arena)
{
    auto_spool struct spool plain = {0}, packed = {0};
    for (int count = 1; count <= 100; count *= 10) {
        for (int i = 0; i < count; i++)
            spool_add_text(&plain, arena_printf(arena, "{\"name\":\"%x\"},", i * i * i));
        compress_span(spool_from(&plain, 0), &packed);
        fuzz_add_seed(packed.tail.data, packed.tail.length);
    }
    // A frame without a stated size, whose block repeats one byte.
    FUZZ_SEED("\x28\xb5\x2f\xfd\0\0\x2b\0\0a");
}

static void check_round_trip(struct span input)
{
    auto_spool struct spool packed = {0}, plain = {0};
    compress_span(input, &packed);
    CHECK(decompress_span(spool_from(&packed, 0), input.size, &plain));
    CHECK(spool_size(&plain) == input.size &&
          !memcmp(plain.tail.data, input.spool->tail.data, plain.tail.length));
}

bool fuzz_one(struct arena *arena, const char *bytes, size_t size)
{
    auto_repository struct repository repository = memory_repository();
    auto_spool struct spool input = {0}, plain = {0}, sealed = {0}, opened = {0};
    bool is_valid = decompress_span(span_of(&input, bytes, size), MOST_BYTES, &plain);
    CHECK(spool_size(&plain) <= MOST_BYTES);
    if (size)
        check_round_trip(spool_from(&input, 0));
    if (spool_size(&plain) < 2)
        return false;

    seal(&repository.key, spool_from(&input, 0), &sealed);
    struct pack_entry entry = {digest_of_span(spool_from(&plain, 0)),
                               .plain_length = (uint32_t)spool_size(&plain) - 1};
    CHECK(!blob_open(&repository, &entry, spool_from(&sealed, 0), &opened) && !spool_size(&opened));
    entry.plain_length++;
    CHECK(blob_open(&repository, &entry, spool_from(&sealed, 0), &opened) == is_valid);
    entry.id.bytes[0]++;
    CHECK(!blob_open(&repository, &entry, spool_from(&sealed, 0), &opened));
    CHECK(spool_size(&opened) == (is_valid ? spool_size(&plain) : 0));
    return is_valid;
}
