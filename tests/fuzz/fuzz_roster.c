// Whatever a pool's roster holds, the pool stays known, its id is one that a store can have, and
// each claim that it answers for leads to a volume that counts as away.
#include <sys/stat.h>

#include "base/log.h"
#include "fuzz.h"
#include "store/ids.h"
#include "volume/state.h"

const char *const fuzz_words[] = {
    "\"id\":", "\"claim\":", "\"volumes\":", "\"snapshots\":", "\"groups\":", "{\"id\":\"v\"}",
    "\"\"",    "[]",         "{}",           "null",           "7",           "\\u0000",
    NULL};

void fuzz_seeds(struct arena *arena)
{
    log_setup(LOG_LEVEL_ERROR, false);
    CHECK(mkdir(fuzz_path(arena, "pools"), 0700) == 0);
    fuzz_add_json_seed("{'id':'0123456789abcdef','path':'/mnt/big','file':false,"
                       "'volumes':[{'id':'v','claim':'ns/data'},{'id':'w'}],"
                       "'snapshots':['s.0123456789abcdef'],'groups':['g.0123456789abcdef']}");
    fuzz_add_json_seed("{'id':'0123456789abcdef','path':'/a','file':true,'volumes':[],"
                       "'snapshots':[],'groups':[]}");
}

bool fuzz_one(struct arena *arena, const char *bytes, size_t size)
{
    struct err err;
    auto_close int store_fd = dir_open(AT_FDCWD, fuzz_path(arena, "."), &err);
    struct pool pools[2];
    struct volumes volumes = {.pools = pools, .pool_count = 2};
    pools[0] = (struct pool){.volumes = &volumes, .store.root_fd = store_fd, .state = POOL_PRESENT};
    pools[1] = (struct pool){.volumes = &volumes, .settings.name = "big", .state = POOL_ABSENT};
    struct roster *roster = &pools[1].roster;
    fuzz_write_file(fuzz_path(arena, "pools/big.json"), bytes, size);
    roster_load(&pools[1]);

    CHECK(roster->is_known);
    CHECK(!*roster->id || store_id_is_valid(roster->id));
    const char **claims = volumes_absent_claims(&volumes, arena);
    CHECK(strv_length(claims) <= roster_count(roster, ITEM_VOLUME));
    for (; *claims; claims++) {
        const char *id = volumes_absent_claim(&volumes, *claims, &(const char *){NULL});
        CHECK(id && volumes_absent_pool_of(&volumes, ITEM_VOLUME, id) == &pools[1]);
    }
    bool is_accepted = roster->document != NULL;
    roster_free(roster);
    return is_accepted;
}
