// Fails, and dies at, each disk call in turn of a rollback and an import. The volume is wholly old
// or wholly new, success is durable, and nothing leaks.
// wrap: openat mkdirat renameat unlinkat write fchmod fallocate ftruncate fsync fdatasync syncfs
// wrap: syscall
#include "faulty_disk.h"
#include "volume_rig.h"

#include <sys/syscall.h>

#include "base/log.h"
#include "tree/remove.h"
#include "tree/tar.h"
#include "volume/transfer.h"

static struct rig rig;

long __real_syscall(long number, ...);

__attribute__((no_sanitize_address)) long __wrap_syscall(long number, long a, long b, long c,
                                                         long d, long e, long f)
{
    if (number == SYS_renameat2) {
        if (disk_fails())
            return -1;
        auto_free char *draft = xprintf("/proc/self/fd/%d/%s", (int)a, (const char *)b);
        disk_require_tree_flushed(draft);
        disk_mark_at((int)c, "", 1);
    }
    return __real_syscall(number, a, b, c, d, e, f);
}

static void put_pair(const char *text)
{
    put_file("state/volumes/v/data/a", text);
    put_file("state/volumes/v/data/folder/b", text);
}

// The volume "v" holds "later", and its snapshot "s" and the file "archive" hold "earlier".
static void set_scene(void)
{
    struct err err = {0};
    struct reply reply;
    assert_ok(tree_remove(AT_FDCWD, "state", NULL, &err), &err);
    assert_ok(tree_remove(AT_FDCWD, "witness", NULL, &err), &err);
    rig_open(&rig);
    assert_done(rig_create(&rig, (struct volume_spec){.name = "v", .required_bytes = 8192}));
    put_pair("earlier");
    struct json *no_waiting = json_build(&rig.arena, "{consistency: best-effort}");
    snapshot_create(
        rig.volumes,
        &(struct snapshot_spec){.name = "s", .volume_id = "v", .parameters = no_waiting},
        into(&reply));
    rig_run(&rig);
    assert_done(reply);

    auto_close int root_fd = open("state/volumes/v/data", O_RDONLY);
    auto_close int fd = open("archive", O_WRONLY | O_CREAT | O_TRUNC, 0600);
    auto_gzip struct gzip out = {.fd = fd, .control = &(struct copy_control){0}};
    assert_ok(tar_write_tree(&out, "", root_fd, &err), &err);
    put_pair("later");
    syncfs(AT_FDCWD);
}

static void done_durably(void *context, const struct record *record, const struct err *err)
{
    if (!err) {
        disk_require_flushed("state/volumes");
        disk_require_tree_flushed(arena_printf(&rig.arena, "state/volumes/%s", record->id));
    }
    reply_done(context, record, err);
}

// Whether the volume holds the earlier data; what it holds is all of one age.
static bool has_earlier(const char *id)
{
    if (!rig_volume(&rig, id))
        return false;
    auto_buf struct buf text = {0};
    struct err err = {0};
    const char *data = arena_printf(&rig.arena, "state/volumes/%s/data", id);
    assert_ok(file_read(AT_FDCWD, arena_printf(&rig.arena, "%s/a", data), 100, &text, &err), &err);
    assert_true(str_eq(text.data, "earlier") || (str_eq(id, "v") && str_eq(text.data, "later")));
    assert_file_has(arena_printf(&rig.arena, "%s/folder/b", data), text.data);
    return str_eq(text.data, "earlier");
}

// Returns whether the operation got as far as that call.
static bool try_fault(bool imports, int call, int code, bool fatal)
{
    set_scene();
    struct reply reply = {0};
    struct transfer transfer = {.cancel = NULL};
    struct volume_waiter waiter = {done_durably, &reply};
    const char *id = imports ? "new" : "v";
    auto_close int fd = open("archive", O_RDONLY);
    disk_arm(call, code, fatal);
    if (imports)
        volume_import(rig.volumes, &(struct volume_spec){.name = id, .required_bytes = 8192}, fd,
                      &transfer, waiter);
    else
        volume_roll_back(rig.volumes, id, rig_snapshot_id(&rig, "s"), &transfer, waiter);
    rig_run(&rig);
    bool fired = disk.fired;
    rig_close(&rig);
    disk_arm(0, 0, false);

    rig_open(&rig);
    assert_null(*volumes_damaged(rig.volumes));
    assert_non_null(rig_volume(&rig, "v"));
    assert_true(has_earlier(id) || (reply.code < 0 && fired));
    assert_string_equal(disk.violation, "");
    assert_int_equal(count_entries("state/incoming") + count_entries("state/trash"), 0);
    rig_close(&rig);
    return fired;
}

static void try_every_fault(bool imports)
{
    for (int fatal = 0; fatal < 2; fatal++) {
        int call = 1;
        while (try_fault(imports, call, fatal ? EIO : ENOSPC, fatal))
            call++;
        assert_true(call > 10);
    }
}

static void a_rollback_survives_every_fault(void **state)
{
    try_every_fault(false);
}

static void an_import_survives_every_fault(void **state)
{
    try_every_fault(true);
}

int main(void)
{
    log_setup(LOG_LEVEL_ERROR, false);
    const struct CMUnitTest tests[] = {IN_WORKING_DIR(a_rollback_survives_every_fault),
                                       IN_WORKING_DIR(an_import_survives_every_fault)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
