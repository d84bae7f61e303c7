#include "host/block/loop_discard.h"

#include <linux/loop.h>
#include <pthread.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "base/str.h"
#include "host/remedy.h"

static char *notes_directory;
// Keeps restore from unlinking a note that another thread has just found in place for a new
// attachment of the same device.
static pthread_mutex_t notes_lock = PTHREAD_MUTEX_INITIALIZER;

void loop_discard_keep_notes(const char *directory)
{
    free(notes_directory);
    notes_directory = directory ? xstrdup(directory) : NULL;
}

void loop_discard_note(const char *name)
{
    if (!notes_directory)
        return;
    auto_free char *note = xprintf("%s/%s", notes_directory, name);
    pthread_mutex_lock(&notes_lock);
    if (access(note, F_OK) < 0) {
        mkdir(notes_directory, 0700);
        mknod(note, S_IFREG | 0600, 0);
    }
    pthread_mutex_unlock(&notes_lock);
}

int loop_discard_turn_off(const char *name, struct err *err)
{
    auto_free char *path = xprintf("/sys/block/%s/queue/discard_max_bytes", name);
    auto_close int fd = open(path, O_WRONLY | O_CLOEXEC);
    if (fd < 0 && is_shortage(-errno))
        return err_sys(err, "open %s", path);
    // EINVAL: the image's filesystem cannot punch holes anyway.
    if (fd < 0 || (file_write_all(fd, "0", 1) < 0 && errno != EINVAL))
        log_warn("cannot turn discard off, so fstrim would give away a volume's space: %s: %s",
                 path, strerror(errno));
    return 0;
}

// Once discard_max_bytes is 0, newer kernels refuse every other value, so the device is removed and
// added again. That is safe: LOOP_CTL_REMOVE fails on a device that is attached or open.
static void restore(const char *name)
{
    auto_free char *backing_file = xprintf("/sys/block/%s/loop/backing_file", name);
    if (access(backing_file, F_OK) == 0)
        return;
    auto_free char *note = xprintf("%s/%s", notes_directory, name);
    long index = strtol(str_after(name, "loop"), NULL, 10);
    auto_close int control = open("/dev/loop-control", O_RDWR | O_CLOEXEC);
    pthread_mutex_lock(&notes_lock);
    if (control >= 0 && access(note, F_OK) == 0) {
        bool removed = ioctl(control, LOOP_CTL_REMOVE, index) == 0;
        if (removed || errno == ENODEV)
            unlink(note);
        if (removed)
            ioctl(control, LOOP_CTL_ADD, index);
    }
    pthread_mutex_unlock(&notes_lock);
}

void loop_discard_restore(void)
{
    auto_arena struct arena arena = {0};
    const char **names;
    struct err ignored;
    if (!notes_directory || dir_list(AT_FDCWD, notes_directory, &arena, &names, &ignored) < 0)
        return;
    for (; *names; names++)
        if (str_after(*names, "loop"))
            restore(*names);
}
