#include "host/block/mkfs.h"

#include <inttypes.h>
#include <spawn.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/str.h"
#include "host/block/allocate.h"
#include "host/block/mkfs_layout.h"

enum { MIB = 1 << 20, LONGEST_OUTPUT = 4096 };

// The image reaches mkfs as its standard input, so no path is looked up a second time.
#define IMAGE_PATH "/proc/self/fd/0"

struct image_type {
    const char *name, *package;
    int64_t minimum_bytes;
    int64_t (*image_bytes)(int64_t data_bytes);
};

static const struct image_type image_types[] = {
    {"ext4", "e2fsprogs", 16 * MIB, ext4_image_bytes},
    {"xfs", "xfsprogs", 300 * MIB, xfs_image_bytes},
};

static const struct image_type *find_type(const char *name, struct err *err)
{
    for (size_t i = 0; i < ARRAY_LEN(image_types); i++)
        if (str_eq(image_types[i].name, name))
            return &image_types[i];
    err_format(err, -EINVAL, "an image cannot hold \"%s\"; use ext4 or xfs", str_or(name, ""));
    return NULL;
}

static int refuse_missing(const char *name, const char *package, struct err *err)
{
    return err_set(err, -ENOPKG, "%s is not installed; add the package %s to the node", name,
                   package);
}

static const char *find_program(struct arena *arena, const char *name, const char *package,
                                struct err *err)
{
    char *directories = arena_printf(arena, "%s:/usr/sbin:/sbin", str_or(getenv("PATH"), ""));
    for (const char *directory; (directory = strsep(&directories, ":"));) {
        const char *path = arena_printf(arena, "%s/%s", directory, name);
        if (*directory == '/' && access(path, X_OK) == 0)
            return path;
    }
    refuse_missing(name, package, err);
    return NULL;
}

// Returns 0 or a positive errno, as posix_spawn does.
static int spawn(const char *path, const char *const *command, int input_fd, int output_fd,
                 pid_t *ret_pid)
{
    static const char *const environment[] = {"LC_ALL=C", NULL};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    if (input_fd >= 0)
        posix_spawn_file_actions_adddup2(&actions, input_fd, STDIN_FILENO);
    else
        posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, output_fd, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output_fd, STDERR_FILENO);
    int failure = posix_spawn(ret_pid, path, &actions, NULL, (char *const *)command,
                              (char *const *)environment);
    posix_spawn_file_actions_destroy(&actions);
    return failure;
}

// Reads to the end, and keeps the start as one line.
static void collect_output(int fd, struct buf *out)
{
    char chunk[256];
    for (ssize_t got; (got = read(fd, chunk, sizeof chunk)) != 0;) {
        if (got < 0 && errno != EINTR)
            return;
        for (ssize_t i = 0; i < got && out->length < LONGEST_OUTPUT; i++)
            buf_add_char(out, chunk[i] == '\n' ? ' ' : chunk[i]);
    }
}

static int run(const char *const *command, const char *package, int input_fd, struct err *err)
{
    auto_arena struct arena arena = {0};
    const char *path = find_program(&arena, command[0], package, err);
    if (!path)
        return err_code(err);
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return err_sys(err, "run %s", path);
    auto_close int reader = ends[0];
    pid_t pid;
    int failure = spawn(path, command, input_fd, ends[1], &pid);
    close(ends[1]);
    if (failure)
        return err_set(err, -EIO, "run %s: %s", path, strerror(failure));

    auto_buf struct buf output = {0};
    collect_output(reader, &output);
    int status;
    while (waitpid(pid, &status, 0) < 0)
        if (errno != EINTR)
            return err_sys(err, "wait for %s", path);
    if (WIFSIGNALED(status))
        return err_set(err, -EIO, "%s was killed by signal %d", command[0], WTERMSIG(status));
    if (WEXITSTATUS(status))
        return err_set(err, -EIO, "%s failed: %s", command[0], buf_text(&output));
    return 0;
}

int64_t mkfs_minimum_bytes(const char *type)
{
    struct err ignored;
    const struct image_type *found = find_type(type, &ignored);
    return found ? found->minimum_bytes : 0;
}

int64_t mkfs_image_bytes(const char *type, int64_t data_bytes)
{
    struct err ignored;
    const struct image_type *found = find_type(type, &ignored);
    if (!found || data_bytes > INT64_MAX / 2)
        return data_bytes;
    int64_t bytes = found->image_bytes(data_bytes);
    return bytes > found->minimum_bytes ? bytes : found->minimum_bytes;
}

int mkfs_check_installed(const char *type, struct err *err)
{
    auto_arena struct arena arena = {0};
    const struct image_type *found = find_type(type, err);
    if (!found || !find_program(&arena, arena_printf(&arena, "mkfs.%s", type), found->package, err))
        return err_code(err);
    return 0;
}

unsigned mkfs_find_installed(void)
{
    unsigned installed = 0;
    struct err ignored;
    for (size_t i = 0; i < ARRAY_LEN(image_types); i++)
        if (mkfs_check_installed(image_types[i].name, &ignored) == 0)
            installed |= 1U << i;
    return installed;
}

int mkfs_check_among(unsigned installed, const char *type, struct err *err)
{
    const struct image_type *found = find_type(type, err);
    if (!found)
        return err_code(err);
    auto_free char *name = xprintf("mkfs.%s", type);
    return installed & 1U << (found - image_types) ? 0 : refuse_missing(name, found->package, err);
}

static int check_blank(int image_fd, struct err *err)
{
    char block[4096];
    for (off_t offset = 0; offset < MIB; offset += sizeof block) {
        ssize_t got = pread(image_fd, block, sizeof block, offset);
        if (got < 0)
            return err_sys(err, "read the image");
        for (ssize_t i = 0; i < got; i++)
            if (block[i])
                return err_set(err, -EEXIST, "the image holds data, and so is not formatted");
    }
    return 0;
}

// mkfs must not discard, which would punch holes in the preallocated image. ext4 gets the layout of
// a large filesystem, since a small volume may grow, and zeroes nothing, since a new image reads as
// zeros.
static int format(const struct image_type *type, int image_fd, int64_t bytes, struct err *err)
{
    auto_arena struct arena arena = {0};
    struct ext4_layout layout = ext4_layout_of(bytes);
    const char *inodes = arena_printf(&arena, "-N%" PRId64, layout.inodes);
    const char *journal = arena_printf(&arena, "-Jsize=%" PRId64, layout.journal_mib);
    const char *lazily = "-Enodiscard,lazy_itable_init=1,lazy_journal_init=1";
    const char *const make_ext4[] = {"mkfs.ext4", "-q",   "-F",    "-m0",  "-Tdefault", "-b4096",
                                     "-I256",     inodes, journal, lazily, IMAGE_PATH,  NULL};
    const char *const make_xfs[] = {"mkfs.xfs", "-q", "-K", IMAGE_PATH, NULL};
    return run(str_eq(type->name, "xfs") ? make_xfs : make_ext4, type->package, image_fd, err);
}

// With `command` NULL, as for an image volume.
static int format_blank(int image_fd, const char *type, const char *const *command, struct err *err)
{
    const struct image_type *found = find_type(type, err);
    if (!found)
        return err_code(err);
    struct stat image;
    if (fstat(image_fd, &image) < 0)
        return err_sys(err, "look at the image");
    int r = check_blank(image_fd, err);
    if (r == 0)
        r = command ? run(command, found->package, image_fd, err)
                    : format(found, image_fd, image.st_size, err);
    if (r < 0)
        return r;
    // mkfs zeroes some ranges by punching holes.
    if (allocate_holes(image_fd, image.st_size) < 0 && errno != EOPNOTSUPP)
        return err_sys(err, "allocate the image");
    return fsync(image_fd) < 0 ? err_sys(err, "flush the image") : 0;
}

int mkfs_format(int image_fd, const char *type, struct err *err)
{
    return format_blank(image_fd, type, NULL, err);
}

int mkfs_format_pool(int file_fd, struct err *err)
{
    static const char *const command[] = {"mkfs.xfs",    "-q",       "-K", "-mreflink=1",
                                          "-ssize=4096", IMAGE_PATH, NULL};
    return format_blank(file_fd, "xfs", command, err);
}

int mkfs_grow(const char *type, const char *device_path, const char *mount_path, struct err *err)
{
    const struct image_type *found = find_type(type, err);
    if (!found)
        return err_code(err);
    const char *const grow_xfs[] = {"xfs_growfs", "-d", "--", mount_path, NULL};
    const char *const grow_ext4[] = {"resize2fs", "--", device_path, NULL};
    return run(str_eq(type, "xfs") ? grow_xfs : grow_ext4, found->package, -1, err);
}
