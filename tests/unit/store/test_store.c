// The store's identity, lock, marker and records.
#include "volume_rig.h"

#include <sys/stat.h>

#include "store/ids.h"
#include "store/record_file.h"
#include "store/store.h"
#include "volume/backend/backend.h"

static void assert_refused(const char *path, int code, const char *part)
{
    struct store store;
    struct err err = {0};
    assert_int_equal(store_open(path, "markers", backend_find_type, &store, &err), code);
    assert_contains(err.msg, part);
}

static struct store open_once(const char *path)
{
    struct store store;
    struct err err = {0};
    assert_ok(store_open(path, "markers", backend_find_type, &store, &err), &err);
    store_close(&store);
    return store;
}

static void keeps_its_id_and_its_lock(void **state)
{
    struct store first = open_once("var/state"), held;
    struct err err = {0};
    assert_true(store_id_is_valid(first.id));
    assert_ok(store_open("var/state", "markers", backend_find_type, &held, &err), &err);
    assert_string_equal(held.id, first.id);
    assert_refused("var/state", -EBUSY, "already running");
    store_close(&held);
    assert_string_not_equal(open_once("other").id, first.id);

    struct stat status;
    assert_int_equal(stat("var/state/volumes", &status), 0);
    assert_int_equal(status.st_mode & 0777, 0700);
}

static void starts_no_store_where_one_has_gone(void **state)
{
    struct store first = open_once("disk/state");
    assert_int_equal(rename("disk", "unplugged"), 0);
    assert_refused("disk/state", -ENOMEDIUM, first.id);
    assert_refused("disk//state/", -ENOMEDIUM, "mount the data disk");
    assert_int_equal(access("disk", F_OK), -1);

    struct err err = {0};
    assert_ok(dir_make_all("disk/state", 0700, &err), &err);
    assert_refused("disk/state", -ENOMEDIUM, "markers/store-");
    assert_int_equal(count_entries("disk/state"), 0);

    assert_int_equal(rename("markers", "forgotten"), 0);
    assert_string_not_equal(open_once("disk/state").id, first.id);
}

static void takes_the_disk_of_another_board(void **state)
{
    struct store moved = open_once("moved");
    open_once("state");
    assert_int_equal(rename("state", "old"), 0);
    assert_int_equal(rename("moved", "state"), 0);
    assert_string_equal(open_once("state").id, moved.id);
    assert_int_equal(rename("state", "moved"), 0);
    assert_refused("state", -ENOMEDIUM, moved.id);
}

static void never_invents_an_id_for_existing_volumes(void **state)
{
    open_once("state");
    put_file("state/store.json", "{\"format\": 2, \"id\": \"0123456789abcdef\"}");
    assert_refused("state", -ENOTSUP, "newer Orlop");
    put_file("state/store.json", "{\"format\": 1, \"id\": \"../x\"}");
    assert_refused("state", -EUCLEAN, "write it again");
    put_file("state/store.json", "");
    assert_refused("state", -EUCLEAN, "write it again");
    assert_int_equal(unlink("state/store.json"), 0);
    assert_int_equal(rename("markers", "forgotten"), 0);
    assert_refused("state", -EUCLEAN, "write it again");
    put_file("state/store.json", "{\"format\": 1, \"id\": \"0123456789abcdef\", \"later\": 1}\r\n");
    assert_string_equal(open_once("state").id, "0123456789abcdef");
}

// Stores written with exactly these names exist, so the text must never change.
static const char full_record[] =
    "{\"version\":1,\"type\":\"image\",\"bytes\":8192,\"block\":true,\"fsType\":\"xfs\","
    "\"createdNs\":1767225600123456789,\"sourceId\":\"s\",\"ownerNamespace\":\"n\","
    "\"ownerName\":\"a \\\"b\\\"\",\"ownerUid\":\"u\",\"className\":\"c\",\"pvUid\":\"p\","
    "\"description\":\"{}\",\"namespaceUid\":\"m\",\"keepDeleted\":\"1h\",\"groupId\":\"g\","
    "\"groupName\":\"h\",\"groupSize\":2,\"exchangeId\":9,\"disposable\":true,"
    "\"provisional\":true,\"ephemeral\":true,\"expandingToBytes\":16384,\"filesystemBytes\":4096,"
    "\"sharedBytes\":12288,\"limited\":true,\"sourceKind\":\"snapshot\",\"projectId\":4000000000}";

static void reads_and_writes_every_field(void **state)
{
    auto_arena struct arena arena = {0};
    struct err err = {0};
    struct json *document, *written = json_new(&arena, JSON_OBJECT);
    struct record read;
    assert_ok(json_parse(&arena, full_record, strlen(full_record), &document, &err), &err);
    assert_ok(record_decode(document, backend_find_type, &read, &err), &err);
    auto_free struct record *duplicate = record_duplicate(&read);
    assert_string_equal(duplicate->owner.name, "a \"b\"");
    assert_int_equal(duplicate->created_ns, 1767225600123456789);
    assert_int_equal(duplicate->source_kind, ITEM_SNAPSHOT);
    assert_int_equal(record_most_bytes(duplicate), 16384);
    record_encode(&arena, duplicate, written);
    assert_string_equal(json_text(&arena, written), full_record);
}

static void keeps_fields_of_later_versions(void **state)
{
    open_once("state");
    put_file("state/volumes/v/record.json",
             "{\"version\":1,\"type\":\"directory\",\"bytes\":5,\"provisional\":true,"
             "\"later\":{\"a\":[1.50,null]}}");
    struct rig rig = {0};
    struct reply reply;
    rig_open(&rig);
    volume_bind(rig.volumes, "v", &(struct record_owner){.name = "claim"}, "pv", into(&reply));
    rig_run(&rig);
    assert_done(reply);

    struct json *document;
    struct err err = {0};
    assert_ok(document_read(AT_FDCWD, "state/volumes/v/record.json", &rig.arena, &document, &err),
              &err);
    assert_string_equal(json_text(&rig.arena, document),
                        "{\"version\":1,\"type\":\"directory\",\"bytes\":5,"
                        "\"later\":{\"a\":[1.50,null]},\"ownerName\":\"claim\",\"pvUid\":\"pv\"}");
    rig_close(&rig);
}

static void sets_damaged_records_aside(void **state)
{
    static const struct {
        const char *text, *cause;
    } rows[] = {
        {NULL, "No such file"},
        {"", "record.json"},
        {"{\"version\":1,\"type\":\"direc", "record.json"},
        {"[]", "no object"},
        {"{\"type\":\"directory\",\"bytes\":1}", "\"version\""},
        {"{\"version\":2,\"type\":\"directory\",\"bytes\":1}", "newer Orlop"},
        {"{\"version\":1,\"type\":\"tape\",\"bytes\":1}", "\"type\""},
        {"{\"version\":1,\"type\":\"directory\",\"bytes\":1,\"block\":true}", "\"type\""},
        {"{\"version\":1,\"type\":\"directory\"}", "\"bytes\""},
        {"{\"version\":1,\"type\":\"directory\",\"bytes\":-1}", "\"bytes\""},
        {"{\"version\":1,\"type\":\"directory\",\"bytes\":1,\"pvUid\":7}", "\"pvUid\""},
        {"{\"version\":1,\"type\":\"image\",\"bytes\":4096}", "\"fsType\""},
    };
    struct rig rig = {0};
    rig_open(&rig);
    assert_done(rig_create(&rig, (struct volume_spec){.name = "sound", .required_bytes = MIB}));
    rig_close(&rig);
    put_file("state/volumes/v/data/file", "precious");

    for (size_t i = 0; i < ARRAY_LEN(rows); i++) {
        if (rows[i].text)
            put_file("state/volumes/v/record.json", rows[i].text);
        rig_open(&rig);
        const char *const *damaged = rig.volumes->pools->damaged;
        assert_int_equal(strv_length(damaged), 1);
        assert_contains(damaged[0], "volumes/v: ");
        assert_contains(damaged[0], rows[i].cause);
        assert_non_null(rig_volume(&rig, "sound"));
        assert_null(rig_volume(&rig, "v"));

        struct reply deleted;
        volume_delete(rig.volumes, "v", into(&deleted));
        assert_reply(rig_create(&rig, (struct volume_spec){.name = "v"}), -EUCLEAN, "untouched");
        assert_reply(deleted, -EUCLEAN, "untouched");
        rig_close(&rig);
        assert_file_has("state/volumes/v/data/file", "precious");
    }
}

static void makes_ids_that_are_safe_and_distinct(void **state)
{
    auto_arena struct arena arena = {0};
    const char *hashed = volume_id_for(&arena, "../x");
    const char *unsafe[] = {
        "", ".", "..", "a/b", "-rf", "a b", "é", hashed, arena_printf(&arena, "%0128d", 0)};
    assert_string_equal(volume_id_for(&arena, "pvc-1.A_b"), "pvc-1.A_b");
    assert_string_equal(volume_id_for(&arena, ""),
                        "hashed-e3b0c44298fc1c149afbf4c8996fb92427ae41e4");
    for (size_t i = 0; i < ARRAY_LEN(unsafe); i++) {
        const char *id = volume_id_for(&arena, unsafe[i]);
        assert_non_null(str_after(id, "hashed-"));
        assert_string_not_equal(id, hashed);
    }
    const char *snapshot = snapshot_id_for(&arena, "a.b", "0123456789abcdef");
    assert_string_equal(snapshot_store_of(snapshot), "0123456789abcdef");
    assert_null(snapshot_store_of("snap-0123456789abcdef"));
    assert_null(snapshot_store_of("a.0123456789abcdef0"));
    assert_null(snapshot_store_of(NULL));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_WORKING_DIR(keeps_its_id_and_its_lock),
        IN_WORKING_DIR(starts_no_store_where_one_has_gone),
        IN_WORKING_DIR(takes_the_disk_of_another_board),
        IN_WORKING_DIR(never_invents_an_id_for_existing_volumes),
        cmocka_unit_test(reads_and_writes_every_field),
        IN_WORKING_DIR(keeps_fields_of_later_versions),
        IN_WORKING_DIR(sets_damaged_records_aside),
        cmocka_unit_test(makes_ids_that_are_safe_and_distinct),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
