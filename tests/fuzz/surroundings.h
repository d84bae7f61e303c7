// For fuzzers that extract: the directories around the target, which must not change.
#pragma once

#include <unistd.h>

#include "fuzz.h"
#include "tree/inode.h"

// The target's parent, as an input names it absolutely.
#define PARENT "/proc/self/cwd/"
enum { MOST_STEPS_UP = 4 };

static int home_fd, parent_fd;

// What lies around the target, from its parent; an escape would land here.
static const char *const surroundings[] = {"outside", "outside/file", ".",          "..",
                                           "../..",   "../../..",     "../../../.."};

// False for an ordinary user, who cannot give files the owners that an input names.
static inline bool make_surroundings(struct arena *arena)
{
    if (geteuid() != 0)
        return false;
    struct err err = {0};
    CHECK(dir_make_all(fuzz_path(arena, "1/2/3/4/outside"), 0700, &err) == 0);
    fuzz_write_file(fuzz_path(arena, "1/2/3/4/outside/file"), "kept", 4);
    parent_fd = dir_open(AT_FDCWD, fuzz_path(arena, "1/2/3/4"), &err);
    home_fd = dir_open(AT_FDCWD, ".", &err);
    return true;
}

// Times of 0 show any later change, however coarse the clock.
static inline void describe_surroundings(bool reset_times, struct buf *out)
{
    for (size_t i = 0; i < ARRAY_LEN(surroundings); i++) {
        struct stat s;
        if (reset_times)
            CHECK(utimensat(parent_fd, surroundings[i], (struct timespec[2]){0}, 0) == 0);
        CHECK(fstatat(parent_fd, surroundings[i], &s, AT_SYMLINK_NOFOLLOW) == 0);
        buf_printf(out, "%o %d:%d %ld %ld %ld %ld.%ld\n", s.st_mode, s.st_uid, s.st_gid,
                   (long)s.st_nlink, s.st_size, s.st_mtime, s.st_ctime, s.st_ctim.tv_nsec);
    }
}

// Whether even a faulty extraction would stay inside the fuzzer's directory, and away from devices.
// `steps_up` counts for a whole input.
static inline bool entry_is_harmless(const char *path, const char *link, const struct inode *inode,
                                     int *steps_up)
{
    const char *const paths[] = {str_or(path, ""), str_or(link, "")};
    for (size_t i = 0; i < ARRAY_LEN(paths); i++) {
        for (const char *rest = paths[i]; (rest = strstr(rest, "..")); rest += 2)
            ++*steps_up;
        if (*steps_up > MOST_STEPS_UP || (*paths[i] == '/' && !str_after(paths[i], PARENT)))
            return false;
    }
    return !(S_ISCHR(inode->mode) || S_ISBLK(inode->mode)) || !inode->special_device;
}
