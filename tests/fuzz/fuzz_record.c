// A record that is accepted is sane, and rewriting it loses neither a field nor an unknown member.
#include "fuzz.h"
#include "store/record_file.h"
#include "volume/backend/backend.h"

const char *const fuzz_words[] = {"\"image\"",
                                  "\"directory\"",
                                  "\"snapshot\"",
                                  "\"block\":true,",
                                  "\"provisional\":true,",
                                  "\"released\":false,",
                                  "\"expandingToBytes\":",
                                  "\"projectId\":",
                                  "\"sourceId\":\"\",",
                                  "\"later\":",
                                  "\"groupSize\":",
                                  "\"exchangeId\":",
                                  "\"keepDeleted\":",
                                  "\"description\":",
                                  "4294967296",
                                  "9223372036854775807",
                                  "-1",
                                  "null",
                                  "\\u0000",
                                  NULL};

void fuzz_seeds(struct arena *arena)
{
    FUZZ_SEED("{\"version\":1,\"type\":\"directory\",\"bytes\":1024,\"later\":{\"a\":[1]},"
              "\"ownerNamespace\":\"n\",\"ownerName\":\"a\",\"ownerUid\":\"u\",\"pvUid\":\"p\","
              "\"className\":\"c\",\"limited\":true,\"projectId\":7,\"retained\":true}");
    FUZZ_SEED(
        "{\"version\":1,\"type\":\"image\",\"bytes\":4096,\"fsType\":\"ext4\",\"createdNs\":5,"
        "\"sourceId\":\"s\",\"sourceKind\":\"snapshot\",\"expandingToBytes\":8192,"
        "\"filesystemBytes\":4096,\"sharedBytes\":1,\"ephemeral\":true}");
    FUZZ_SEED("{\"version\":1,\"type\":\"directory\",\"bytes\":1,\"groupId\":\"g\",\"groupSize\":2,"
              "\"groupName\":\"h\",\"exchangeId\":9,\"keepDeleted\":\"1h\",\"disposable\":true,"
              "\"namespaceUid\":\"m\",\"description\":\"{\\\"labels\\\":{}}\"}");
}

static struct json *encoded(struct arena *arena, const struct record *record)
{
    struct json *document = json_new(arena, JSON_OBJECT);
    record_encode(arena, record, document);
    return document;
}

bool fuzz_one(struct arena *arena, const char *bytes, size_t size)
{
    struct json *document;
    struct record record, again;
    struct err err = {0};
    if (json_parse(arena, bytes, size, &document, &err) < 0)
        return false;
    int r = record_decode(document, backend_find_type, &record, &err);
    if (r < 0) {
        CHECK(r == -EUCLEAN && fuzz_is_explained(r, &err));
        return false;
    }
    CHECK(record.bytes > 0 && record_most_bytes(&record) >= record.bytes);
    CHECK(record.group_size >= 0 && record.exchange_id >= 0);
    CHECK(str_eq(record.type->name, "image") ? record.block || *record.fs_type : !record.block);
    // An empty string is written as none.
    record.source_id = str_or(record.source_id, NULL);
    auto_free struct record *copy = record_duplicate(&record);
    CHECK(json_equal(encoded(arena, copy), encoded(arena, &record)));

    const struct json *unknown = json_member(document, "later");
    record_encode(arena, &record, document);
    CHECK(json_member(document, "later") == unknown);
    CHECK(record_decode(document, backend_find_type, &again, &err) == 0);
    CHECK(json_equal(encoded(arena, &again), encoded(arena, &record)));
    return true;
}
