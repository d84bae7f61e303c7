#include "base/scratch.h"

#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"

static const char *scratch_directory = "/var/tmp";
static void (*tell_failure)(const struct err *err);

void scratch_setup(const char *directory, void (*before_exit)(const struct err *err))
{
    scratch_directory = directory;
    tell_failure = before_exit;
}

static _Noreturn void give_up(void)
{
    struct err err;
    err_format(&err, -errno, "use a temporary file in %s: %s; free some space there",
               scratch_directory, strerror(errno));
    void (*tell)(const struct err *) = tell_failure;
    tell_failure = NULL;
    if (tell)
        tell(&err);
    log_error("%s", err.msg);
    _exit(1);
}

int scratch_open(void)
{
    int fd = open(scratch_directory, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (fd < 0)
        give_up();
    return fd;
}

void scratch_read(int fd, void *bytes, size_t size, int64_t offset)
{
    ssize_t got = pread(fd, bytes, size, offset);
    if (got < 0)
        give_up();
    memset((char *)bytes + got, 0, size - (size_t)got);
}

void scratch_write(int fd, const void *bytes, size_t size, int64_t offset)
{
    if (file_write_at(fd, bytes, size, offset) < 0)
        give_up();
}
