// The input is somebody's lock. Only one of Orlop's is ever removed, none that stays is taken past
// unless both are shared, and no process gets a signal.

// wrap: pace_sleep kill
#include "fuzz.h"

#include "config/machine.h"
#include "memory_target.h"
#include "restic/lock.h"

const char *const fuzz_words[] = {"true",   "false",          "null",
                                  "tester", ".orlop.invalid", "@0",
                                  "-1",     "4294967295",     "9223372036854775807",
                                  "1677",   "2262",           "\\u0000",
                                  NULL};

int __wrap_pace_sleep(int64_t ms, struct err *err)
{
    return 0;
}

int __wrap_kill(pid_t pid, int signal_number)
{
    CHECK(pid > 0 && signal_number == 0);
    errno = ESRCH;
    return pid % 2 ? -1 : 0;
}

// "@0" is this boot.
void fuzz_seeds(struct arena *arena)
{
    fuzz_add_json_seed("{'time':'2001-01-02T03:04:05.6+01:00','exclusive':false,'hostname':'server'"
                       ",'username':'root','pid':12,'uid':0}");
    fuzz_add_json_seed("{'time':'2001-01-02T03:04:05Z','exclusive':true,'hostname':'other.orlop."
                       "invalid','pid':12}");
    fuzz_add_json_seed("{'time':'2200-01-02T03:04:05Z','exclusive':true,'hostname':'tester.orlop."
                       "invalid','username':'boot-@0','pid':5000001}");
}

static bool takes(struct arena *arena, const struct buf *text, enum lock_kind kind)
{
    auto_repository struct repository repository = memory_repository();
    auto_spool struct spool files = {0};
    struct err err = {0};
    struct json *lock = NULL;
    const struct file_name name = {
        FILE_LOCK, memory_put_sealed(&repository, FILE_LOCK, text->data, text->length)};
    bool is_readable = repository_load_json(&repository, &name, arena, &lock, &err) == 0;
    int r = lock_take(&repository, kind, &err);
    CHECK(r == 0 || (r == -EBUSY && fuzz_is_explained(r, &err)));
    bool stays = repository.target->type->size(repository.target, &name, &err) >= 0;
    CHECK(stays || str_ends_with(json_get_string(lock, "hostname"), ".orlop.invalid"));
    CHECK((r == 0) == (!stays || (is_readable && kind == LOCK_KIND_SHARED &&
                                  !json_get_bool(lock, "exclusive"))));
    CHECK(repository_list(&repository, FILE_LOCK, &files, &err) == 0);
    CHECK(spool_size(&files) == (stays + (r == 0)) * (int64_t)sizeof(struct listed_file));
    return r == 0;
}

bool fuzz_one(struct arena *arena, const char *bytes, size_t size)
{
    auto_buf struct buf text = {0};
    fuzz_take_part(&bytes, &size, '\f', (const char *[]){config_machine_ids(arena).boot, NULL},
                   &text);
    takes(arena, &text, LOCK_KIND_EXCLUSIVE);
    return takes(arena, &text, LOCK_KIND_SHARED);
}
