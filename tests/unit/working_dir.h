// A cmocka fixture that runs a test inside a new, empty directory, whose path is its state.
#pragma once

#include "unit.h"

#include <ftw.h>
#include <libgen.h>
#include <stdio.h>
#include <unistd.h>

#include "base/file.h"

static inline int working_dir_enter(void **state)
{
    *state = mkdtemp(xstrdup("/tmp/orlop-unit-XXXXXX"));
    return *state ? chdir(*state) : -1;
}

static inline int working_dir_remove_entry(const char *path, const struct stat *status, int type,
                                           struct FTW *position)
{
    return remove(path);
}

static inline int working_dir_leave(void **state)
{
    auto_free char *path = *state;
    return chdir("/") || nftw(path, working_dir_remove_entry, 16, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}

#define IN_WORKING_DIR(test)                                                                       \
    cmocka_unit_test_setup_teardown(test, working_dir_enter, working_dir_leave)

// Makes the folders that it needs.
static inline void put_file(const char *path, const char *text)
{
    struct err err = {0};
    auto_free char *copy = xstrdup(path);
    assert_ok(dir_make_all(dirname(copy), 0755, &err), &err);
    auto_close int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0644);
    assert_int_equal(file_write_all(fd, text, strlen(text)), 0);
}
