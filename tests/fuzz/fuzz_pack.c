// The input is the header of a pack with two blobs. One that is taken accounts for every byte, and
// the pack passes its check exactly if each entry gives the blob that it names.
#include "fuzz.h"

#include "memory_target.h"
#include "restic/blob_reader.h"
#include "restic/compression.h"
#include "restic/pack_check.h"
#include "restic/pack_header.h"

const char *const fuzz_words[] = {
    "\x01", "\x02", "\x03", "\x04", "\x20", "\xff\xff\xff\xff", "\xff\xff\xff\x7f", NULL};

static struct spool blobs;

void fuzz_seeds(struct arena *arena)
{
    auto_seal_key struct seal_key key = seal_key_new(&memory_key);
    auto_spool struct spool plain = {0}, packed = {0}, header = {0};
    seal(&key, span_of(&plain, "data", 4), &blobs);
    pack_header_add(&header,
                    &(struct pack_entry){sha256_of("data", 4), .length = 4 + SEAL_OVERHEAD});
    compress_span(span_of(&plain, "tree", 4), &packed);
    seal(&key, spool_from(&packed, 0), &blobs);
    pack_header_add(&header,
                    &(struct pack_entry){sha256_of("tree", 4), BLOB_TREE,
                                         .length = (uint32_t)spool_size(&packed) + SEAL_OVERHEAD,
                                         .plain_length = 4});
    fuzz_add_seed(header.tail.data, header.tail.length);
}

bool fuzz_one(struct arena *arena, const char *bytes, size_t size)
{
    auto_repository struct repository repository = memory_repository();
    auto_spool struct spool text = {0}, file = {0}, header = {0};
    struct err err = {0};
    struct digest id = memory_put(&repository, FILE_PACK, bytes, size);
    CHECK(pack_header_fetch(&repository, &id, -1, &header, &err) == -EBADMSG);

    span_of(&file, blobs.tail.data, blobs.tail.length);
    memory_end_pack(&repository, span_of(&text, bytes, size), &file);
    id = memory_put(&repository, FILE_PACK, file.tail.data, file.tail.length);
    int r = pack_header_fetch(&repository, &id, -1, &header, &err);
    struct pack pack;
    CHECK(r == 0 || fuzz_is_explained(r, &err));
    CHECK(index_load(&repository, false, &err) == 0);
    CHECK(index_adopt_pack(&repository, &id, -1, false, &err) == 0);
    CHECK(index_find_pack(&repository, &id, &pack) == (r == 0));
    if (r < 0)
        return false;

    bool is_whole = pack_check(&repository, &pack, &err) == 0, all_load = true;
    struct span rest = spool_from(&header, 0);
    struct pack_entry entry = {0};
    int64_t total = 0;
    while (pack_header_next(&rest, &entry) > 0) {
        auto_spool struct spool plain = {0};
        struct blob_copy copy;
        CHECK(entry.offset == total);
        total += entry.length;
        bool loads = index_find_entry(&repository, &id, &entry, &copy) &&
                     copy.length == entry.length &&
                     blob_load_copy(&repository, &entry.id, &copy, &plain, &err) == 0;
        const struct digest found = digest_of_span(spool_from(&plain, 0));
        CHECK(loads ? digest_equal(&found, &entry.id) : spool_size(&plain) == 0);
        all_load &= loads;
    }
    CHECK(total == spool_size(&blobs));
    CHECK(is_whole == (all_load && pack.size == spool_size(&file)));
    return true;
}
