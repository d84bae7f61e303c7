#include "host/pause/pause.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/str.h"
#include "host/pause/freezer.h"
#include "host/remedy.h"

// A note is named for its daemon's pid. It holds "DEVICE PATH" and a NUL for each freezer.
#define NOTE_PREFIX "pause-"

struct pause {
    struct arena arena;
    struct freezer *freezers;
    size_t count;
    size_t cgroups; // these come first, and the filesystems after them
    size_t frozen;  // so many of them, from the first on
    const char *note_path;
    pid_t guard;
    int lifeline_fd; // the guard sees this close when Orlop dies
    int64_t started_ms, deadline_ms;
};

static pthread_mutex_t one_at_a_time = PTHREAD_MUTEX_INITIALIZER;

// The guard must not keep the store's lock, the sockets or other volumes' mounts alive.
static void guard_close_others(const struct pause *pause, int lifeline_fd)
{
    int highest = lifeline_fd;
    for (size_t i = 0; i < pause->count; i++)
        if (pause->freezers[i].fd > highest)
            highest = pause->freezers[i].fd;
    for (int fd = 0; fd < highest; fd++) {
        bool needed = fd == lifeline_fd;
        for (size_t i = 0; i < pause->count; i++)
            needed |= fd == pause->freezers[i].fd;
        if (!needed)
            close(fd);
    }
    syscall(SYS_close_range, highest + 1, ~0U, 0);
}

// The child of a threaded process: it may not allocate, lock or log. It has every signal blocked,
// and Orlop kills it when the pause has ended in the ordinary way.
static _Noreturn void guard(const struct pause *pause, int lifeline_fd)
{
    enum { REPEAT_MS = 100, LONGEST_POLL_MS = 60000 };
    setsid();
    prctl(PR_SET_NAME, "orlop-guard");
    guard_close_others(pause, lifeline_fd);
    // It goes on thawing past the deadline, since a slow freeze may take hold only later.
    for (;;) {
        int64_t left_ms = pause->deadline_ms - clock_steady_ms();
        int wait_ms = left_ms > LONGEST_POLL_MS ? LONGEST_POLL_MS : (int)left_ms;
        bool orphaned = poll(&(struct pollfd){.fd = lifeline_fd, .events = POLLIN}, 1,
                             left_ms > 0 ? wait_ms : REPEAT_MS) > 0;
        if (!orphaned && clock_steady_ms() < pause->deadline_ms)
            continue;
        bool thawed = true;
        for (size_t i = 0; i < pause->count; i++)
            thawed &= freezer_thaw(&pause->freezers[i]) != THAW_FAILED;
        if (orphaned) {
            if (thawed)
                unlink(pause->note_path);
            _exit(0);
        }
    }
}

static int start_guard(struct pause *pause, struct err *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return err_sys(err, "start the pause's guard");
    auto_close int guard_end = ends[0];
    pause->lifeline_fd = ends[1];

    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pause->guard = fork();
    if (pause->guard == 0)
        guard(pause, guard_end);
    int r = pause->guard < 0 ? err_sys(err, "start the pause's guard") : 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return r;
}

// No flush is needed: what ends the page cache ends the freeze too.
static int write_note(struct pause *pause, const char *runtime_dir, struct err *err)
{
    auto_buf struct buf note = {0};
    for (size_t i = 0; i < pause->count; i++)
        buf_printf(&note, "%llu %s%c", (unsigned long long)pause->freezers[i].device,
                   pause->freezers[i].path, '\0');
    int r = dir_make_all(runtime_dir, 0700, err);
    if (r < 0)
        return r;
    pause->note_path = arena_printf(&pause->arena, "%s/" NOTE_PREFIX "%d", runtime_dir, getpid());
    auto_close int fd =
        open(pause->note_path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (fd < 0 || file_write_all(fd, buf_text(&note), note.length) < 0)
        return err_sys(err, "note the pause in %s", pause->note_path);
    return 0;
}

static struct pause *pause_new(size_t most_freezers)
{
    pthread_mutex_lock(&one_at_a_time);
    struct pause *pause = xzalloc(sizeof *pause);
    pause->freezers = arena_alloc(&pause->arena, (most_freezers + 1) * sizeof *pause->freezers);
    pause->lifeline_fd = -1;
    return pause;
}

static int pause_add(struct pause *pause, const struct pause_target *target, struct err *err)
{
    dev_t device = target->is_filesystem ? target->device : 0;
    if (target->is_filesystem && !device)
        return err_set(err, -EXDEV, "the volume at %s has no loop device", target->path);
    // A second freeze of the same thing would fail with EBUSY, as if another program had made it.
    for (size_t i = 0; i < pause->count; i++)
        if (pause->freezers[i].device == device && str_eq(pause->freezers[i].path, target->path))
            return 0;
    struct freezer *freezer = &pause->freezers[pause->count];
    *freezer = (struct freezer){arena_strdup(&pause->arena, target->path), device, -1};
    int r = freezer_open(freezer, err);
    pause->count += r == 0;
    // A pod that has ended needs no pause.
    return r == -ENOENT && !target->is_filesystem ? 0 : r;
}

// Thaws the filesystems and then the pods, and frees. Returns -ETIMEDOUT if something had been
// thawed already.
static int pause_release(struct pause *pause, struct err *err)
{
    int r = 0;
    bool stuck = false;
    for (size_t i = pause->frozen; i-- > 0;) {
        const struct freezer *freezer = &pause->freezers[i];
        enum thaw_result result = freezer_thaw(freezer);
        if (result == THAW_FAILED) {
            r = err_sys(err, "thaw %s", freezer->path);
            log_error("%s; run `orlop thaw` to try again", err->msg);
            stuck = true;
        } else if (result == THAW_NOT_FROZEN && r == 0) {
            r = err_set(err, -ETIMEDOUT, "%s was thawed before the copy was done", freezer->path);
        }
    }
    if (pause->guard > 0) {
        kill(pause->guard, SIGKILL);
        while (waitpid(pause->guard, NULL, 0) < 0 && errno == EINTR)
            continue;
    }
    if (pause->note_path && !stuck)
        unlink(pause->note_path);
    fd_close(&pause->lifeline_fd);
    for (size_t i = 0; i < pause->count; i++)
        fd_close(&pause->freezers[i].fd);
    arena_free(&pause->arena);
    free(pause);
    pthread_mutex_unlock(&one_at_a_time);
    return r;
}

// Freezes up to the freezer `end`, and waits until those have taken hold.
static int freeze_up_to(struct pause *pause, size_t end, struct err *err)
{
    size_t first = pause->frozen;
    for (; pause->frozen < end; pause->frozen++)
        if (freezer_freeze(&pause->freezers[pause->frozen], err) < 0)
            return err_code(err);
    for (size_t i = first; i < end; i++)
        if (freezer_wait(&pause->freezers[i], pause->deadline_ms, err) < 0)
            return err_code(err);
    return 0;
}

// The pods stop first. A process that writes to a filesystem under FIFREEZE sleeps in the kernel,
// where the cgroup freezer cannot stop it, so the other order would wait until the deadline.
static int freeze_all(struct pause *pause, const char *runtime_dir, int64_t limit_ms,
                      struct err *err)
{
    pause->started_ms = clock_steady_ms();
    pause->deadline_ms = pause->started_ms + limit_ms;
    if (pause->count == 0)
        return 0;
    int r = write_note(pause, runtime_dir, err);
    if (r == 0)
        r = start_guard(pause, err);
    if (r == 0)
        r = freeze_up_to(pause, pause->cgroups, err);
    if (r == 0)
        r = freeze_up_to(pause, pause->count, err);
    if (r == 0 && clock_steady_ms() >= pause->deadline_ms)
        return err_set(err, -ETIMEDOUT, "freezing took the whole pause");
    return r;
}

int pause_begin(const char *runtime_dir, const struct pause_target *targets, size_t count,
                int64_t limit_ms, struct pause **ret, struct err *err)
{
    struct pause *pause = pause_new(count);
    int r = 0;
    for (size_t i = 0; r == 0 && i < count; i++)
        if (!targets[i].is_filesystem)
            r = pause_add(pause, &targets[i], err);
    pause->cgroups = pause->count;
    for (size_t i = 0; r == 0 && i < count; i++)
        if (targets[i].is_filesystem)
            r = pause_add(pause, &targets[i], err);
    if (r == 0)
        r = freeze_all(pause, runtime_dir, limit_ms, err);

    struct err ignored;
    if (r < 0)
        pause_release(pause, &ignored);
    else
        *ret = pause;
    return r;
}

int64_t pause_deadline_ms(const struct pause *pause)
{
    return pause->deadline_ms;
}

int pause_end(struct pause *pause, int64_t *ret_length_ms, struct err *err)
{
    int64_t now_ms = clock_steady_ms();
    bool overran = now_ms >= pause->deadline_ms;
    if (ret_length_ms)
        *ret_length_ms = (overran ? pause->deadline_ms : now_ms) - pause->started_ms;
    int r = pause_release(pause, err);
    if (overran && (r == 0 || r == -ETIMEDOUT))
        return err_set(err, -ETIMEDOUT, "the pause reached its limit before the copy was done");
    return r;
}

// Returns how many it thawed. The note stays if one of them is stuck.
static int recover_note(const char *path, struct err *err)
{
    auto_buf struct buf note = {0};
    int r = file_read(AT_FDCWD, path, 1 << 20, &note, err), thawed = 0;
    if (r < 0)
        return r == -ENOENT ? 0 : r;
    for (size_t at = 0; at < note.length; at += strlen(note.data + at) + 1) {
        char *space;
        struct freezer freezer = {.device = strtoull(note.data + at, &space, 10), .fd = -1};
        freezer.path = space + 1;
        struct err cause;
        int opened = *space == ' ' ? freezer_open(&freezer, &cause) : -EINVAL;
        // Any other failure means that what was frozen has gone.
        if (is_shortage(opened))
            r = err_set(err, opened, "%s", cause.msg);
        if (opened < 0)
            continue;
        enum thaw_result result = freezer_thaw(&freezer);
        if (result == THAW_FAILED)
            r = err_sys(err, "thaw %s", freezer.path);
        thawed += result == THAW_DONE;
        fd_close(&freezer.fd);
    }
    if (r < 0)
        return r;
    unlink(path);
    return thawed;
}

int pause_recover(const char *runtime_dir, struct err *err)
{
    auto_arena struct arena arena = {0};
    const char **names;
    int r = dir_list(AT_FDCWD, runtime_dir, &arena, &names, err), thawed = 0;
    if (r < 0)
        return r == -ENOENT ? 0 : r;
    for (; *names; names++) {
        if (!str_after(*names, NOTE_PREFIX))
            continue;
        int count = recover_note(arena_printf(&arena, "%s/%s", runtime_dir, *names), err);
        if (count < 0)
            r = count;
        else
            thawed += count;
    }
    return r < 0 ? r : thawed;
}
