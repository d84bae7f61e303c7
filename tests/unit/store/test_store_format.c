// A store that version 0.1.0 wrote on XFS, with what a crash leaves in incoming/ and trash/. Only
// the volume "unfinished" was not made by the daemon, but through the same code's store/.
#include "volume_rig.h"

#include "store/store.h"
#include "volume/backend/table.h"

#define STORE_ID "b28d9ad72d076c9d"
#define FILES "pvc-97657573-cb15-4f76-afa0-8d298c03e3b9"
#define EXT4 "pvc-d7cd3a29-b541-4fca-96b8-aa2469022f39"
#define RAW "pvc-b004d13e-58c1-400a-9bec-de1fbe5e22e1"
#define OF_FILES "snapshot-d50a682f-fbe8-45cd-8b39-c65f5a56cfbf." STORE_ID
#define IN_FOLDER "test \"$(cat $data/link)\" = 'in a directory'"
#define IN_EXT4 "e2fsck -fn $data && debugfs -R 'cat data/file' $data | grep -x 'in a filesystem'"
#define IN_RAW "test \"$(head -c13 $data)\" = 'on a raw disk'"
#define EMPTY "test -d $data -a -z \"$(ls -A $data)\""

#define IMAGE (&image_backend.type)
#define IMAGE_RAW (&raw_block_backend.type)

// An item without a type here is a directory.
static const struct expected {
    const char *data_check; // a shell command
    struct record record;
} items[] = {
    // clang-format off
    {IN_FOLDER, {ITEM_VOLUME, FILES, .bytes = MIB, .created_ns = 1798226192653980923,
        .owner = {"default", "files", "97657573-cb15-4f76-afa0-8d298c03e3b9", "orlop"},
        .pv_uid = "82ab383c-400d-4979-a34e-16022807bc0e"}},
    {IN_EXT4, {ITEM_VOLUME, EXT4, IMAGE, .fs_type = "ext4", .bytes = 16 * MIB,
        .filesystem_bytes = 16 * MIB, .created_ns = 1798226192724004837,
        .owner = {"default", "ext4", "d7cd3a29-b541-4fca-96b8-aa2469022f39", "orlop-image"},
        .pv_uid = "ad48187b-f243-44cc-aee4-48f294c464f5"}},
    {IN_RAW, {ITEM_VOLUME, RAW, IMAGE_RAW, .block = true, .bytes = 65536,
        .created_ns = 1798226192800483564,
        .owner = {"default", "raw", "b004d13e-58c1-400a-9bec-de1fbe5e22e1", "orlop-image"},
        .pv_uid = "bc39d72a-cd20-48c0-a21c-a3e28e0cf987"}},
    {IN_FOLDER, {ITEM_VOLUME, "pvc-651bef04-27dd-4a06-82ac-978eb32c6c68", .bytes = 2 * MIB,
        .created_ns = 1798226195034401449, .source_id = OF_FILES, .source_kind = ITEM_SNAPSHOT,
        .owner = {"default", "restored", "651bef04-27dd-4a06-82ac-978eb32c6c68", "orlop"},
        .pv_uid = "31c463f4-bb51-4e41-9de7-84bcdc764619"}},
    {IN_RAW, {ITEM_VOLUME, "pvc-d0e827bb-043d-41ec-a4a5-2edf6622a43f", IMAGE_RAW, .block = true,
        .bytes = 65536, .shared_bytes = 65536, .created_ns = 1798226195075762421, .source_id = RAW,
        .owner = {"default", "cloned", "d0e827bb-043d-41ec-a4a5-2edf6622a43f", "orlop-image"},
        .pv_uid = "ebb5fc1e-9a98-497a-b67c-950bd7040136"}},
    {EMPTY, {ITEM_VOLUME, "pvc-cb1383e5-5ae2-483f-96bf-e2dd07a30fa5", .bytes = MIB,
        .created_ns = 1798226195113650262, .retained = true, .released = true,
        .owner = {"default", "kept", "cb1383e5-5ae2-483f-96bf-e2dd07a30fa5", "keep"},
        .pv_uid = "ac2c851d-fc78-4923-9c66-1dfebd2ce87d"}},
    {EMPTY, {ITEM_VOLUME, "hashed-961996f59b49a9f662e235540f739f562feaba05", .bytes = 4096,
        .created_ns = 1798226200151164894}},
    {"grep -x inline $data/file", {ITEM_VOLUME, "inline", .bytes = MIB, .ephemeral = true,
        .created_ns = 1798226200162502737, .owner = {"default", "pod", "pod-uid"}}},
    {EMPTY, {ITEM_VOLUME, "unfinished", .bytes = 4096, .expanding_to_bytes = 8192, .created_ns = 1,
        .provisional = true, .limited = true, .project_id = 1000000000,
        .owner = {"default", "unfinished", "claim-uid", "orlop"}}},
    {IN_FOLDER, {ITEM_SNAPSHOT, OF_FILES, .bytes = MIB, .created_ns = 1798226194908283417,
        .source_id = FILES,
        .owner = {"default", "of-files", "d50a682f-fbe8-45cd-8b39-c65f5a56cfbf", "orlop"}}},
    {IN_EXT4, {ITEM_SNAPSHOT, "snapshot-29cf67f6-edbd-42d2-ab92-d11cb5a262e7." STORE_ID,
        IMAGE, .fs_type = "ext4", .bytes = 16 * MIB, .filesystem_bytes = 16 * MIB,
        .shared_bytes = 16 * MIB, .created_ns = 1798226194968840369, .source_id = EXT4,
        .owner = {"default", "of-ext4", "29cf67f6-edbd-42d2-ab92-d11cb5a262e7", "orlop"}}},
    {IN_RAW, {ITEM_SNAPSHOT, "snapshot-69d389a7-c25a-469a-827d-5fdef4c85b2b." STORE_ID,
        IMAGE_RAW, .block = true, .bytes = 65536, .shared_bytes = 65536,
        .created_ns = 1798226195006328018, .source_id = RAW,
        .owner = {"default", "of-raw", "69d389a7-c25a-469a-827d-5fdef4c85b2b", "orlop"}}},
    // clang-format on
};

static struct rig rig = {.options.state_dir = "store"};

static void assert_shell(const char *command)
{
    auto_free char *script = xprintf("PATH=$PATH:/usr/sbin:/sbin; (%s) >/dev/null", command);
    if (system(script) != 0)
        fail_msg("%s", command);
}

static void assert_data(const struct record *record, const char *check)
{
    assert_shell(arena_printf(&rig.arena, "data=store/%s/%s/data; %s",
                              store_directory_name(record->kind), record->id, check));
}

// Not by record_encode, which a change of format would take along.
static const char *spell(const struct record *r)
{
    assert_non_null(r);
    return json_text(
        &rig.arena,
        json_build(&rig.arena,
                   "[%s, %d, [%s], %ld, %ld, [%s], %d, [%s], [%s], [%s], [%s], [%s], %d, %d, %d, "
                   "%d, %ld, %ld, %ld, %d, %ld]",
                   r->type ? r->type->name : "directory", r->block, r->fs_type, r->bytes,
                   r->created_ns, r->source_id, r->source_kind, r->owner.namespace, r->owner.name,
                   r->owner.uid, r->owner.class_name, r->pv_uid, r->provisional, r->released,
                   r->retained, r->ephemeral, r->expanding_to_bytes, r->filesystem_bytes,
                   r->shared_bytes, r->limited, (int64_t)r->project_id));
}

static void open_the_old_store(void)
{
    assert_shell("tar -xpzf \"$OLD_STORE\" --no-same-owner && cp -a store before");
    rig_open(&rig);
}

static void it_opens_whole_and_stays_as_it_was(void **state)
{
    rig.options.readable_links = true;
    open_the_old_store();
    assert_string_equal(volumes_store_id(rig.volumes), STORE_ID);
    assert_null(*rig.volumes->pools->damaged);
    assert_int_equal(count_entries("store/volumes") + count_entries("store/snapshots"),
                     ARRAY_LEN(items));
    for (const struct expected *item = items; item < items + ARRAY_LEN(items); item++) {
        const struct record *record = &item->record;
        assert_string_equal(spell(volumes_find(rig.volumes, record->kind, record->id)),
                            spell(record));
        assert_data(record, item->data_check);
    }
    assert_non_null(rig_volume(&rig, volume_id_for(&rig.arena, "a name/to hash")));
    rig_close(&rig);
    assert_int_equal(count_entries("store/incoming") + count_entries("store/trash"), 0);
    // It has a claim, and so has got a link.
    assert_int_equal(unlink("store/by-claim/default/unfinished"), 0);
    assert_shell("diff -r --no-dereference -x incoming -x trash before store >&2");
}

static void its_snapshots_restore_and_its_expansion_finishes(void **state)
{
    rig.options.readable_links = false;
    open_the_old_store();
    for (const struct expected *item = items; item < items + ARRAY_LEN(items); item++) {
        const struct record *snapshot = &item->record;
        if (snapshot->kind != ITEM_SNAPSHOT)
            continue;
        assert_done(rig_create(&rig, (struct volume_spec){.name = snapshot->owner.name,
                                                          .block = snapshot->block,
                                                          .source_id = snapshot->id,
                                                          .source_kind = ITEM_SNAPSHOT}));
        assert_data(rig_volume(&rig, snapshot->owner.name), item->data_check);
    }
    struct reply reply;
    volume_expand(rig.volumes, "unfinished", 1, into(&reply));
    rig_run(&rig);
    assert_done(reply);
    assert_int_equal(rig_volume(&rig, "unfinished")->bytes, 8192);
    rig_close(&rig);
}

int main(void)
{
    auto_free char *archive = realpath("tests/unit/store/store-format-1.tar.gz", NULL);
    if (!archive) {
        perror("tests/unit/store/store-format-1.tar.gz (run this from the top of the repository)");
        return 1;
    }
    setenv("OLD_STORE", archive, true);
    const struct CMUnitTest tests[] = {
        IN_WORKING_DIR(it_opens_whole_and_stays_as_it_was),
        IN_WORKING_DIR(its_snapshots_restore_and_its_expansion_finishes)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
