#include "backup/session.h"

#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "backup/moment.h"
#include "backup/schedule.h"
#include "backup/secrets.h"
#include "base/file.h"
#include "base/log.h"
#include "base/scratch.h"
#include "base/str.h"
#include "config/machine.h"
#include "control/client.h"
#include "restic/index.h"
#include "restic/lock.h"
#include "restic/target/pace.h"

enum { MOST_DAMAGED_PACKS = 10000, DAEMON_SILENCE_MS = 10000, WAIT_MS = 100 };

static struct session *running;

bool is_interruption(int code)
{
    return code == -ECANCELED || code == -ETIME;
}

struct json *session_state_of(struct session *session, struct json *parent, const char *key)
{
    if (!json_is(json_member(parent, key), JSON_OBJECT))
        json_set(parent, arena_strdup(&session->arena, key),
                 json_new(&session->arena, JSON_OBJECT));
    return json_member(parent, key);
}

void session_note_error(struct session *session, struct json *part, const char *message)
{
    json_set(part, "error", json_build(&session->arena, "%s", message));
}

int session_save_state(struct session *session, struct err *err)
{
    auto_arena struct arena arena = {0};
    auto_buf struct buf text = {0};
    if (!session->keeps_state)
        return 0;
    json_write(&text, session->state);
    int cache_fd = session->repository.cache_fd;
    if (!cache_fd || file_replace(cache_fd, BACKUP_STATE_FILE, text.data, text.length, err) < 0)
        return err_set(err, -EIO,
                       "the outcome could not be noted in the store: %.300s; free some space",
                       cache_fd ? err->msg : "its directory " BACKUP_DIRECTORY " cannot be made");
    struct err ignored;
    const struct control_request request = {"backup.report", .silence_ms = DAEMON_SILENCE_MS};
    control_send(session->socket, &request, &arena, &(struct json *){NULL}, &ignored);
    return 0;
}

static void abandon(const struct err *why)
{
    struct err ignored;
    lock_release(&running->repository);
    session_note_error(running, session_state_of(running, running->state, "run"), why->msg);
    session_save_state(running, &ignored);
}

// 0 if it cannot be had: a backup goes on without its cache.
static int open_directory(int parent_fd, const char *path)
{
    mkdirat(parent_fd, path, 0700);
    int fd = openat(parent_fd, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return fd < 0 ? 0 : fd;
}

static int await_turn(const struct session *session, struct err *err)
{
    pace_begin_phase("waiting", 0);
    for (int waited_ms = 0; flock(session->backup_fd, LOCK_EX | LOCK_NB) < 0;
         waited_ms += WAIT_MS) {
        if (waited_ms == 10 * WAIT_MS)
            log_warn("waiting for another backup, check or prune on this node to end");
        if (pace_sleep(WAIT_MS, err) < 0)
            return err_code(err);
    }
    return 0;
}

static int join_store(struct session *session, enum session_purpose purpose, struct err *err)
{
    struct arena *arena = &session->arena;
    const char *state_dir = json_get_string(session->plan, "stateDir");
    scratch_setup(str_or(state_dir, "/var/tmp"), abandon);
    if (!state_dir)
        return 0;
    session->store_id = json_get_string(session->plan, "storeId");
    session->store_fd = open(state_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (faccessat(session->store_fd, "store.json", F_OK, 0) < 0)
        return err_set(err, -ENODEV, "the store is no longer at %.300s; see `orlop status`",
                       state_dir);
    session->backup_fd = open_directory(session->store_fd, BACKUP_DIRECTORY);
    if (purpose != SESSION_READS && session->backup_fd && await_turn(session, err) < 0)
        return err_code(err);
    int cache_fd = session->repository.cache_fd =
        open_directory(session->store_fd, backup_directory_of(arena, session->settings.repository));
    session->keeps_state = purpose != SESSION_READS;

    auto_buf struct buf text = {0};
    struct err ignored;
    if (cache_fd)
        file_read(cache_fd, BACKUP_STATE_FILE, BACKUP_MOST_STATE_BYTES, &text, &ignored);
    struct json *state = json_parse_or_null(arena, text.data);
    session->state = json_is(state, JSON_OBJECT) ? state : session->state;
    if (!json_member(session->state, "since"))
        moment_set(arena, session_state_of(session, session->state, "since"), session->boot);
    return 0;
}

// A repository inside a pool would be backed up into itself, or deleted with a volume. Returns 1 if
// it is on the pool's filesystem.
static int check_pool(const char *repository, const char *pool_path, struct err *err)
{
    struct stat pool, place;
    auto_free char *real_pool_path = realpath(pool_path, NULL);
    auto_free char *path = realpath(repository, NULL);
    const char *rest = real_pool_path ? str_after(str_or(path, repository), real_pool_path) : NULL;
    if (rest && (!*rest || *rest == '/'))
        return err_set(err, -EINVAL, "%.300s lies inside Orlop's store; choose another disk",
                       repository);
    return stat(pool_path, &pool) == 0 && stat(repository, &place) == 0 &&
           pool.st_dev == place.st_dev;
}

static int check_place(struct session *session, struct err *err)
{
    const char *repository = session->settings.repository;
    if (!session->store_fd || *repository != '/')
        return 0;
    int r = check_pool(repository, json_get_string(session->plan, "stateDir"), err);
    bool shares_disk = r > 0;
    JSON_FOREACH (pool, json_member(session->plan, "pools")) {
        r = r < 0 ? r : check_pool(repository, json_get_string(pool, "path"), err);
        shares_disk |= r > 0;
    }
    json_set(session->state, "sameDisk", json_build(&session->arena, "%d", shares_disk));
    return r < 0 ? r : 0;
}

// What the state says of another repository, as when a disk has been exchanged, no longer holds.
// What its checks found is put aside until that disk is back.
static void match_state(struct session *session)
{
    struct arena *arena = &session->arena;
    const char *known = json_get_string(session->state, "repository"), *id = session->repository.id;
    if (known && !str_eq(known, id)) {
        struct json *old = session->state, *others = session_state_of(session, old, "others");
        const struct json *back = json_member(others, id);
        json_set(others, id, NULL);
        json_set(others, known,
                 json_build(arena, "{check: %p, damagedPacks: %p}", json_member(old, "check"),
                            json_member(old, "damagedPacks")));
        session->state =
            json_build(arena, "{sameDisk: %p, others: %p, check: %p, damagedPacks: %p}",
                       json_member(old, "sameDisk"), others, json_member(back, "check"),
                       json_member(back, "damagedPacks"));
    }
    if (!json_member(session->state, "since"))
        moment_set(&session->arena, session_state_of(session, session->state, "since"),
                   session->boot);
    json_set(session->state, "repository",
             json_build(&session->arena, "%s", session->repository.id));
}

static int open_repository(struct session *session, bool creates, struct err *err)
{
    struct arena *arena = &session->arena;
    const struct backup_settings *settings = &session->settings;
    struct repository *repository = &session->repository;
    struct target *target;
    struct json *credentials;
    const char *password = NULL;
    if (secret_read_password(arena, settings->password_file, &password, err) < 0 ||
        secret_read_credentials(arena, settings->credentials_file, &credentials, err) < 0 ||
        check_place(session, err) < 0 ||
        target_open(arena,
                    &(struct target_options){settings->repository, credentials,
                                             secret_path(arena, settings->ca_file), settings->proxy,
                                             creates},
                    &target, err) < 0)
        return err_code(err);
    repository->target = target;
    if (creates && check_place(session, err) < 0)
        return err_code(err);
    int r = repository_open(repository, password, err);
    // An empty directory may be a disk that is not mounted, and a server that has lost the
    // repository needs a person. Only a box's first backup to a server makes one by itself.
    creates |= session->is_scheduled && !target->directory_fd &&
               !json_member(session->state, "repository");
    if (r == -ENOMEDIUM && creates)
        return repository_create(repository, password, err) < 0 ? err_code(err) : 1;
    if (r == -EBADMSG && json_member(session->state, "repository"))
        return err_set(err, r, "%.330s. This node has copies of the key files in %.100s/%s/keys",
                       err->msg, json_get_string(session->plan, "stateDir"),
                       backup_directory_of(arena, settings->repository));
    return r;
}

int session_begin(struct session *session, enum session_purpose purpose, struct err *err)
{
    struct arena *arena = &session->arena;
    const struct machine_ids ids = config_machine_ids(arena);
    running = session;
    session->boot = str_or(ids.boot, "unknown");
    session->state = json_new(arena, JSON_OBJECT);
    pace.bytes_per_second = session->settings.bytes_per_second;
    if (!session->settings.repository)
        return err_set(err, -EINVAL,
                       "no repository is given; name it with --repository, or under `backup:` in "
                       "the configuration");
    if (join_store(session, purpose, err) < 0)
        return err_code(err);
    if (purpose == SESSION_NOTES_START)
        return 0;
    session->repository.holder = str_or(session->store_id, session->boot);
    pace_begin_phase("opening", 0);
    int r = open_repository(session, purpose == SESSION_CREATES, err);
    if (r >= 0)
        match_state(session);
    return r;
}

int session_load_index(struct session *session, bool repairs, struct err *err)
{
    struct repository *repository = &session->repository;
    struct digest id;
    struct pack pack;
    pace_begin_phase("indexing", 0);
    // The damage may be an index file that has gone, and whose packs are still there.
    if (index_load(repository, repairs, err) < 0 ||
        (repairs && json_get_bool(session->state, "check.damaged") &&
         index_adopt_all(repository, true, err) < 0))
        return err_code(err);
    JSON_FOREACH (each, json_member(session->state, "damagedPacks"))
        if (digest_parse(json_string(each), &id) && index_find_pack(repository, &id, &pack))
            index_flag_pack(repository, &pack, PACK_IS_DAMAGED);
    return 0;
}

size_t session_drop_lost_backups(struct session *session)
{
    size_t count = 0;
    JSON_FOREACH (volume, json_member(session->state, "volumes")) {
        int64_t sequence = json_get_int(volume, "sequence", 0);
        bool is_lost = json_member(volume, "at") != NULL;
        CATALOG_FOREACH (backup, &session->catalog)
            is_lost &= backup->sequence < sequence || backup->is_forgotten ||
                       !str_eq(backup->volume, volume->key) ||
                       !str_eq(backup->store, session->store_id);
        if (is_lost)
            json_set((struct json *)volume, "at", NULL);
        count += is_lost;
    }
    return count;
}

// A list shows the missing ones anew each time.
void session_note_damage(struct session *session)
{
    struct repository *repository = &session->repository;
    struct json *ids = json_new(&session->arena, JSON_ARRAY);
    struct pack pack;
    for (uint64_t cursor = 0; repository->index.has_damaged_packs &&
                              ids->length < MOST_DAMAGED_PACKS &&
                              disk_table_next(&repository->index.packs, &cursor, &pack);)
        if ((pack.flags & PACK_IS_DAMAGED) && !(pack.flags & PACK_IS_MISSING))
            json_append(ids, json_build(&session->arena, "%s", digest_hex(&pack.id).text));
    json_set(session->state, "damagedPacks", ids->length ? ids : NULL);
}

void session_end(struct session *session)
{
    repository_close(&session->repository);
    catalog_free(&session->catalog);
    const int fds[] = {session->repository.cache_fd, session->backup_fd, session->store_fd};
    for (size_t i = 0; i < ARRAY_LEN(fds); i++)
        if (fds[i] > 0)
            close(fds[i]);
    scratch_setup("/var/tmp", NULL);
    arena_free(&session->arena);
}
