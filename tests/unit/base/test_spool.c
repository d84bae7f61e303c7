#include "working_dir.h"

#include <sys/wait.h>

#include "base/scratch.h"
#include "base/spool.h"
#include "seeded.h"

static void a_spool_agrees_with_a_buffer(void **state)
{
    enum { LONGEST_PIECE = 300 };
    for (uint64_t seed = 1, memory = 1; memory < 2000; memory *= 4) {
        auto_spool struct spool spool = {.memory_bytes = memory};
        auto_buf struct buf model = {0};
        for (int round = 0; round < 2000; round++) {
            char piece[LONGEST_PIECE];
            size_t size = seeded_below(&seed, sizeof piece), action = seeded_below(&seed, 20);
            seeded_fill(&seed, piece, size);
            if (action == 0) {
                model.length = seeded_below(&seed, model.length + 1);
                spool_truncate(&spool, (int64_t)model.length);
            } else if (action < 10) {
                spool_add(&spool, piece, size);
                buf_add(&model, piece, size);
            } else {
                memcpy(spool_reserve(&spool, size), piece, size);
                spool_commit(&spool, size / 2);
                buf_add(&model, piece, size / 2);
            }
            assert_int_equal(spool_size(&spool), model.length);
            assert_true(spool.tail.length <= memory || spool.tail.length < LONGEST_PIECE);
            size_t from = seeded_below(&seed, model.length + 1);
            size = seeded_below(&seed, model.length - from + 1);
            assert_int_equal(
                memcmp(spool_view(&spool, (int64_t)from, size), buf_text(&model) + from, size), 0);
        }
        assert_true(spool.fd > 0);
    }
}

static void a_span_gives_pieces_and_only_whole_records(void **state)
{
    auto_spool struct spool spool = {.memory_bytes = 4};
    spool_add_text(&spool, "abcd");
    assert_int_equal(spool.fd, 0);
    spool_add_text(&spool, "efgh");
    struct span span = spool_from(&spool, 1);
    char record[5];
    size_t size;
    assert_true(span_take_record(&span, record, sizeof record));
    assert_memory_equal(record, "bcdef", 5);
    assert_false(span_take_record(&span, record, sizeof record));
    assert_memory_equal(span_take(&span, 100, &size), "gh", 2);
    assert_int_equal(size, 2);
    assert_null(span_take(&span, 100, &size));

    int fd = spool.fd;
    spool_free(&spool);
    assert_true(fcntl(fd, F_GETFD) < 0 && spool_size(&spool) == 0 && spool.memory_bytes == 4);
}

static void exit_if_explained(const struct err *err)
{
    _exit(err->code == -ENOENT && strstr(err->msg, "temporary file in missing") ? 7 : 1);
}

static void without_a_scratch_file_the_process_says_why_and_ends(void **state)
{
    pid_t child = fork();
    if (child == 0) {
        struct spool spool = {.memory_bytes = 1};
        scratch_setup("missing", exit_if_explained);
        spool_add_text(&spool, "a");
        spool_add_text(&spool, "b");
        _exit(0);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(WEXITSTATUS(status), 7);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_spool_agrees_with_a_buffer),
        cmocka_unit_test(a_span_gives_pieces_and_only_whole_records),
        IN_WORKING_DIR(without_a_scratch_file_the_process_says_why_and_ends),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
