// An index file is taken or counted as damaged. Whatever it says, a blob that is read is the right
// one, and writing its entries again gives the same entries.
// wrap: lock_confirm
#include "fuzz.h"

#include "memory_target.h"
#include "restic/blob_reader.h"
#include "restic/index_writer.h"
#include "restic/pack_check.h"

#define OTHER_ID "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

const char *const fuzz_words[] = {"@0",
                                  "@1",
                                  "tree",
                                  "data",
                                  "null",
                                  "4294967295",
                                  "4294967296",
                                  "-1",
                                  "0000000000000000",
                                  "\"uncompressed_length\":4,",
                                  "{\"id\":\"@1\",\"type\":\"data\"},",
                                  "{\"id\":\"@0\"},",
                                  NULL};

int __wrap_lock_confirm(struct repository *repository, struct err *err)
{
    return 0;
}

// "@0" is the repository's pack, and "@1" its blob.
void fuzz_seeds(struct arena *arena)
{
    fuzz_add_json_seed(
        "{'packs':[{'id':'@0','blobs':[{'id':'@1','type':'data','offset':0,'length':36}]}]}");
    fuzz_add_json_seed("{'supersedes':['@0'],'packs':[{'blobs':[{'id':'@1','type':'data','offset':"
                       "40,'length':50,'uncompressed_length':4},"
                       "{'id':'@1','type':'tree','offset':0,'length':40}],'id':'" OTHER_ID
                       "'},{'id':'@0','blobs':[{'id':'@1','type':'data','length':36}]}]}");
}

struct reading {
    struct repository *repository;
    struct buf entries;
    bool writes;
};

static int note_entry(void *context, const struct digest *pack, const struct pack_entry *entry,
                      struct err *err)
{
    struct reading *reading = context;
    buf_add(&reading->entries, pack, sizeof *pack);
    buf_add(&reading->entries, entry, sizeof *entry);
    CHECK(index_has_blob(reading->repository, entry->type, &entry->id));
    return reading->writes ? index_writer_add(reading->repository, pack, entry, err) : 0;
}

static void check_rewriting(struct repository *repository)
{
    struct reading first = {repository, .writes = true}, second = {repository};
    struct listed_file old = index_file(repository, 0);
    struct err err;
    CHECK(index_read_file(repository, 0, note_entry, &first, &err) == 0);
    CHECK(repository_remove(repository, FILE_INDEX, &old.id, &err) == 0);
    CHECK(index_writer_flush(repository, &err) == 0 && index_load(repository, false, &err) == 0);
    for (size_t i = 0; i < index_file_count(repository); i++)
        CHECK(index_read_file(repository, i, note_entry, &second, &err) == 0);
    auto_buf struct buf before = first.entries, after = second.entries;
    CHECK(before.length == after.length &&
          !memcmp(buf_text(&before), buf_text(&after), after.length));
}

bool fuzz_one(struct arena *arena, const char *bytes, size_t size)
{
    auto_repository struct repository repository = memory_repository();
    auto_spool struct spool packs = {0}, plain = {0};
    auto_buf struct buf text = {0};
    struct err err = {0};
    CHECK(index_load(&repository, false, &err) == 0);
    const struct digest blob = memory_put_blob(&repository, BLOB_DATA, "data", 4);
    CHECK(repository_list(&repository, FILE_PACK, &packs, &err) == 0);
    const struct digest *pack_id = spool_view(&packs, 0, sizeof *pack_id);
    const struct sha256_hex ids[] = {digest_hex(pack_id), digest_hex(&blob)};
    fuzz_take_part(&bytes, &size, '\f', (const char *[]){ids[0].text, ids[1].text, NULL}, &text);
    memory_put_sealed(&repository, FILE_INDEX, text.data, text.length);

    int r = index_load(&repository, false, &err);
    if (r < 0) {
        CHECK(r == -ENOTUNIQ && fuzz_is_explained(r, &err));
        return false;
    }
    bool is_taken = index_damaged_file_count(&repository) == 0;
    if (is_taken)
        check_rewriting(&repository);
    index_compare_packs(&repository, spool_from(&packs, 0));
    struct pack pack;
    bool is_whole =
        index_find_pack(&repository, pack_id, &pack) && pack_check(&repository, &pack, &err) == 0;
    r = blob_load(&repository, BLOB_DATA, &blob, &plain, &err);
    CHECK(r == 0 ? str_eq(plain.tail.data, "data")
                 : !is_whole && !spool_size(&plain) && fuzz_is_explained(r, &err));
    return is_taken;
}
