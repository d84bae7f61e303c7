// A new type of volume is one file, toy_backend.c, and one row of the table, which is added here.
#include "volume_rig.h"

#include <sys/stat.h>

#include "volume/backend/table.h"

#define WITH_TOY(ROW) BACKENDS(ROW) ROW(toy_backend)

WITH_TOY(BACKEND_DECLARATION)
const struct backend *const backends[] = {WITH_TOY(BACKEND_POINTER) NULL};

static struct rig rig;

static struct volume_spec of_type(const char *type, const char *name, int64_t bytes)
{
    return (struct volume_spec){.name = name,
                                .parameters = json_build(&rig.arena, "{type: %s}", type),
                                .required_bytes = bytes,
                                .block = true};
}

static int64_t file_size(const char *path)
{
    struct stat status;
    assert_int_equal(stat(path, &status), 0);
    return status.st_size;
}

static void write_in_place(const char *path, const char *text)
{
    auto_close int fd = open(path, O_WRONLY);
    assert_int_equal(write(fd, text, strlen(text)), strlen(text));
}

static void a_toy_goes_through_every_operation(void **state)
{
    rig = (struct rig){0};
    rig_open(&rig);
    assert_done(rig_create(&rig, of_type("toy", "v", 4000)));
    assert_int_equal(rig_volume(&rig, "v")->bytes, 4096);
    assert_int_equal(file_size("state/volumes/v/data"), 4096 + 8192);
    assert_file_has("state/volumes/v/record.json", "\"toy\"");

    write_in_place("state/volumes/v/data", "before");
    assert_done(rig_snapshot(&rig, "s", "v"));
    write_in_place("state/volumes/v/data", "after!");
    rig_close(&rig);
    rig_open(&rig);
    assert_null(*rig.volumes->pools->damaged);

    struct volume_spec restore = of_type("toy", "r", 0);
    restore.source_kind = ITEM_SNAPSHOT;
    restore.source_id = rig_snapshot_id(&rig, "s");
    assert_done(rig_create(&rig, restore));
    assert_file_has("state/volumes/r/data", "before");

    struct reply replies[4];
    volume_expand(rig.volumes, "r", 8000, into(&replies[0]));
    rig_run(&rig);
    assert_int_equal(rig_volume(&rig, "r")->bytes, 8192);
    assert_int_equal(file_size("state/volumes/r/data"), 8192 + 8192);
    assert_file_has("state/volumes/r/data", "before");

    volume_delete(rig.volumes, "v", into(&replies[1]));
    volume_delete(rig.volumes, "r", into(&replies[2]));
    snapshot_delete(rig.volumes, restore.source_id, into(&replies[3]));
    rig_run(&rig);
    for (size_t i = 0; i < ARRAY_LEN(replies); i++)
        assert_done(replies[i]);
    assert_int_equal(count_entries("state/volumes") + count_entries("state/snapshots") +
                         count_entries("state/trash"),
                     0);
    rig_close(&rig);
}

static void refusals_know_the_toy(void **state)
{
    rig = (struct rig){0};
    rig_open(&rig);
    assert_reply(rig_create(&rig, of_type("tape", "v", 1)), -EINVAL,
                 "must be \"directory\" or \"image\" or \"toy\"");
    struct volume_spec spec = of_type("toy", "v", 1);
    spec.block = false;
    assert_reply(rig_create(&rig, spec), -EINVAL, "raw block only");

    assert_done(rig_create(&rig, of_type("toy", "v", 1)));
    spec = of_type("image", "clone", 0);
    spec.source_id = "v";
    assert_reply(rig_create(&rig, spec), -EINVAL, "is a toy and cannot become a raw block image");
    rig_close(&rig);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_WORKING_DIR(a_toy_goes_through_every_operation),
        IN_WORKING_DIR(refusals_know_the_toy),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
