// A lock's time is the server's, so that a machine with a wrong clock neither loses its own lock
// nor removes another's.
#include "restic/lock.h"

#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/str.h"
#include "codec/times.h"
#include "config/machine.h"
#include "restic/target/pace.h"

// `restic unlock` sends a signal to the process of a lock with its own host name, so no machine may
// have the name in Orlop's.
#define HOST_SUFFIX ".orlop.invalid"

// These are restic's.
enum {
    SETTLE_MS = 200,
    RENEW_MS = 5 * 60 * 1000,
    LAPSE_MS = 1350 * 1000,
    STALE_MS = 30 * 60 * 1000
};
enum { MOST_LOOKS = 5 };

static int64_t server_time_ns(const struct target *target)
{
    // A file server sets the time by its own clock.
    struct stat status;
    const char *locks = target_directory_of(FILE_LOCK);
    if (target->directory_fd && utimensat(target->directory_fd, locks, NULL, 0) == 0 &&
        fstatat(target->directory_fd, locks, &status, 0) == 0)
        return clock_ns_of(status.st_mtim);
    return clock_wall_ns() + target->clock_lead_ns;
}

static const char *own_host(const struct repository *repository, struct arena *arena)
{
    return str_join(arena, repository->holder, HOST_SUFFIX, NULL);
}

static const char *own_user(struct arena *arena)
{
    return str_join(arena, "boot-", config_machine_ids(arena).boot, NULL);
}

static int write_lock(struct repository *repository, struct err *err)
{
    auto_arena struct arena arena = {0};
    struct digest id;
    int64_t started_ms = clock_uptime_ms();
    const struct json *lock = json_build(
        &arena, "{time: %s, exclusive: %d, hostname: %s, username: %s, pid: %ld}",
        time_format(server_time_ns(repository->target)).text, repository->lock.is_exclusive,
        own_host(repository, &arena), own_user(&arena), (int64_t)getpid());
    if (repository_save_json(repository, FILE_LOCK, lock, &id, err) < 0)
        return err_code(err);
    struct err ignored;
    if (repository->lock.is_held)
        repository_remove(repository, FILE_LOCK, &repository->lock.id, &ignored);
    repository->lock.id = id;
    repository->lock.is_held = true;
    repository->lock.written_ms = started_ms;
    return 0;
}

// restic's own locks are left to `restic unlock`, since their times are by a clock that is not
// known.
static bool is_stale(const struct repository *repository, const struct json *lock,
                     struct arena *arena)
{
    const char *host = json_get_string(lock, "hostname");
    pid_t pid = (pid_t)json_get_int(lock, "pid", 0);
    int64_t written_ns;
    if (str_eq(host, own_host(repository, arena)) &&
        (!str_eq(json_get_string(lock, "username"), own_user(arena)) || pid == getpid() ||
         (pid > 0 && kill(pid, 0) < 0 && errno == ESRCH)))
        return true;
    return str_ends_with(str_or(host, ""), HOST_SUFFIX) &&
           time_parse(json_get_string(lock, "time"), &written_ns) &&
           server_time_ns(repository->target) / NS_PER_MS - written_ns / NS_PER_MS > STALE_MS;
}

// -ENOENT if it has gone since it was listed.
static int judge(struct repository *repository, const struct listed_file *file, struct err *err)
{
    auto_arena struct arena arena = {0};
    struct json *lock;
    int r = repository_load_json(repository, &(struct file_name){FILE_LOCK, file->id}, &arena,
                                 &lock, err);
    // An upload that was interrupted can leave an empty file, which restic ignores too.
    if (r == -EBADMSG)
        return file->size == 0 ? 0 : err_set(err, -EBUSY, "%.300s; delete it", err->msg);
    if (r < 0)
        return r;
    if (is_stale(repository, lock, &arena)) {
        repository_remove(repository, FILE_LOCK, &file->id, err);
        return 0;
    }
    if (!repository->lock.is_exclusive && !json_get_bool(lock, "exclusive"))
        return 0;
    const char *host = str_or(json_get_string(lock, "hostname"), "?");
    return err_set(err, -EBUSY, "the repository is locked by process %ld on %.80s since %.19s; %s",
                   (long)json_get_int(lock, "pid", 0), host,
                   str_or(json_get_string(lock, "time"), "?"),
                   str_ends_with(host, HOST_SUFFIX)
                       ? "try again later: if that Orlop has died, its lock lapses in 30 minutes"
                       : "wait for that restic, or run `restic unlock` if it has died");
}

// A lock that has gone may have been renewed under another name, so the list is then read again.
static int check_others(struct repository *repository, struct err *err)
{
    int r = -ENOENT;
    for (int looks = 0; r == -ENOENT && looks < MOST_LOOKS; looks++) {
        auto_spool struct spool files = {0};
        r = repository_list(repository, FILE_LOCK, &files, err);
        struct listed_file file;
        for (struct span rest = spool_from(&files, 0);
             r == 0 && span_take_record(&rest, &file, sizeof file);)
            if (!digest_equal(&file.id, &repository->lock.id))
                r = judge(repository, &file, err);
    }
    return r;
}

int lock_take(struct repository *repository, enum lock_kind kind, struct err *err)
{
    repository->lock.is_exclusive = kind == LOCK_KIND_EXCLUSIVE;
    repository->lock.is_optional = kind == LOCK_KIND_IF_POSSIBLE;
    if (write_lock(repository, err) == 0 && pace_sleep(SETTLE_MS, err) == 0 &&
        check_others(repository, err) == 0)
        return 0;
    lock_release(repository);
    return repository->lock.is_optional ? pace_check(err) : err_code(err);
}

int lock_confirm(struct repository *repository, struct err *err)
{
    struct target *target = repository->target;
    int64_t size =
        repository->lock.is_held && clock_uptime_ms() - repository->lock.written_ms < LAPSE_MS
            ? target->type->size(target, &(struct file_name){FILE_LOCK, repository->lock.id}, err)
            : -ENOENT;
    if (size == -ENOENT)
        return err_set(err, -ENOLCK,
                       "the lock on the repository has lapsed or was removed; run this again");
    return size < 0 ? (int)size : 0;
}

int lock_tend(struct repository *repository, struct err *err)
{
    if (pace_check(err) < 0)
        return err_code(err);
    if (!repository->lock.is_held || clock_uptime_ms() - repository->lock.written_ms < RENEW_MS ||
        (lock_confirm(repository, err) == 0 && write_lock(repository, err) == 0))
        return 0;
    if (!repository->lock.is_optional)
        return err_code(err);
    lock_release(repository);
    return 0;
}

void lock_release(struct repository *repository)
{
    if (!repository->lock.is_held)
        return;
    struct err ignored;
    repository->lock.is_held = false;
    pace_wind_down();
    repository_remove(repository, FILE_LOCK, &repository->lock.id, &ignored);
    pace_resume();
}
