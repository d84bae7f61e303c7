#include "hex.h"

#include "memory_target.h"
#include "restic/pack_header.h"

#define ID "ab00000000000000000000000000000000000000000000000000000000000000"

static void entries_are_laid_out_as_in_restic(void **state)
{
    static const struct pack_entry entries[] = {{{{0xab}}, BLOB_DATA, 0, 0x100},
                                                {{{0xab}}, BLOB_TREE, 0x100, 0x21},
                                                {{{0xab}}, BLOB_DATA, 0x121, 0x22, 0x80000},
                                                {{{0xab}}, BLOB_TREE, 0x143, 0x23, 1}};
    auto_spool struct spool header = {0};
    for (size_t i = 0, size = 0; i < ARRAY_LEN(entries); i++) {
        pack_header_add(&header, &entries[i]);
        assert_int_equal(spool_size(&header), size += pack_header_entry_size(&entries[i]));
    }
    assert_hex(header.tail.data, header.tail.length,
               "0000010000" ID "0121000000" ID "022200000000000800" ID "032300000001000000" ID);
    struct span rest = spool_from(&header, 0);
    struct pack_entry entry = {0};
    for (size_t i = 0; i < ARRAY_LEN(entries); i++) {
        assert_int_equal(pack_header_next(&rest, &entry), 1);
        assert_memory_equal(&entry, &entries[i], sizeof entry);
    }
    assert_int_equal(pack_header_next(&rest, &entry), 0);
}

static int fetch(struct span header, size_t blob_bytes)
{
    auto_repository struct repository repository = memory_repository();
    auto_spool struct spool pack = {0}, fetched = {0};
    memset(spool_reserve(&pack, blob_bytes), 0, blob_bytes);
    spool_commit(&pack, blob_bytes);
    memory_end_pack(&repository, header, &pack);
    const struct digest id = memory_put(&repository, FILE_PACK, pack.tail.data, pack.tail.length);
    int r = pack_header_fetch(&repository, &id, -1, &fetched, &(struct err){0});
    if (r == 0)
        assert_true(spool_size(&fetched) == header.size &&
                    memcmp(fetched.tail.data, header.spool->tail.data, (size_t)header.size) == 0);
    return r;
}

static void a_header_must_account_for_every_byte(void **state)
{
    static const struct {
        const char *header;
        size_t blob_bytes;
        int result;
    } cases[] = {
        {"0040000000" ID, 0x40, 0},
        {"0040000000" ID, 0x3f, -EBADMSG},
        {"0040000000" ID, 0x41, -EBADMSG},
        {"0440000000" ID, 0x40, -EBADMSG},
        {"0240000000" ID, 0x40, -EBADMSG},
        {"0040000000" ID "00", 0x40, -EBADMSG},
        {"00ffffffff" ID "0041000000" ID "0000000000" ID, 0x40, -EBADMSG},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        auto_spool struct spool header = {0};
        uint8_t bytes[128];
        assert_int_equal(
            fetch(span_of(&header, bytes, from_hex(cases[i].header, bytes)), cases[i].blob_bytes),
            cases[i].result);
    }
}

static void a_header_may_be_longer_than_the_first_fetch(void **state)
{
    auto_spool struct spool header = {0};
    for (size_t count = 1; count < 120; count++) {
        pack_header_add(&header, &(struct pack_entry){.length = 40});
        assert_int_equal(fetch(spool_from(&header, 0), 40 * count), 0);
    }
}

static void a_file_that_is_no_pack_is_damaged(void **state)
{
    auto_repository struct repository repository = memory_repository();
    uint8_t bytes[50];
    for (size_t size = 0; size < sizeof bytes; size++)
        for (int fill = 0; fill <= 0xff; fill += 0xff) {
            auto_spool struct spool header = {0};
            const struct digest id =
                memory_put(&repository, FILE_PACK, memset(bytes, fill, size), size);
            assert_int_equal(
                pack_header_fetch(&repository, &id, (int64_t)size, &header, &(struct err){0}),
                -EBADMSG);
        }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(entries_are_laid_out_as_in_restic),
        cmocka_unit_test(a_header_must_account_for_every_byte),
        cmocka_unit_test(a_header_may_be_longer_than_the_first_fetch),
        cmocka_unit_test(a_file_that_is_no_pack_is_damaged),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
