// The count of disk reads is staged, since a test cannot be sure what the page cache holds.
// wrap: getrusage posix_fadvise
#include "private_mounts.h"

#include <sys/resource.h>

#include "store/read_ahead.h"
#include "store/record_file.h"

enum { ITEMS = 200 };

static long blocks_a_look;
static atomic_int fetched;

int __wrap_getrusage(int who, struct rusage *ret)
{
    static long blocks;
    *ret = (struct rusage){.ru_inblock = blocks += blocks_a_look};
    return 0;
}

int __wrap_posix_fadvise(int fd, off_t offset, off_t length, int advice)
{
    fetched += advice == POSIX_FADV_WILLNEED;
    return 0;
}

static void only_a_cold_store_is_read_ahead_and_past_its_damage(void **state)
{
    auto_arena struct arena arena = {0};
    const char *ids[ITEMS + 1] = {"no-folder", "no-record"};
    run_shell("mkdir -p volumes/no-record");
    for (int i = 2; i < ITEMS; i++) {
        ids[i] = arena_printf(&arena, "v%d", i);
        put_file(arena_printf(&arena, "volumes/%s/" RECORD_FILE, ids[i]), "{}");
    }
    auto_close int items_fd = open_folder("volumes");
    const struct store store = {.items_fd[ITEM_VOLUME] = items_fd};

    store_read_ahead(&store, ITEM_VOLUME, ids);
    assert_in_range(fetched, 1, 10);

    fetched = 0;
    blocks_a_look = 8;
    store_read_ahead(&store, ITEM_VOLUME, ids);
    assert_int_equal(fetched, ITEMS - 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_WORKING_DIR(only_a_cold_store_is_read_ahead_and_past_its_damage),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
