// A lock is on an id, whether or not an item has that id, and says what its holder does there. An
// operation asks for all its locks in one request, and gets all or none. It holds nothing while it
// waits, not even a thread: the request just stays in the table, and is tried again whenever
// another one leaves.
//
// A request waits for the locks that are held and conflict with it. It also queues behind older
// requests that are still waiting, so that a stream of snapshots cannot keep a deletion out for
// ever, and so that create, delete, create happen in that order. The exception is whatever a pod
// may be waiting for. A deletion or an expansion can wait hours for a copy, and a mount must not
// queue behind it, so the short accesses overtake those while they wait.
//
// One request is made by an operation that holds locks already: a copy asks for ACCESS_CUT on the
// volumes on which it has ACCESS_COPY. That cannot deadlock. A cut waits only for mounts and other
// cuts. Those wait for no copy, and they overtake everything that does.
#include "volume/lock.h"

#include "base/str.h"

enum conflict {
    WAIT, // for the other, whether that holds its lock or has been waiting for longer
    PASS, // wait if the other holds its lock, but overtake it if it is only waiting
    GO,   // the two may run together
};

#define AGAINST(copy, cut, mount, record, inspect, walk, replace, create, delete)                  \
    {                                                                                              \
        [ACCESS_COPY] = (copy), [ACCESS_CUT] = (cut), [ACCESS_MOUNT] = (mount),                    \
        [ACCESS_RECORD] = (record), [ACCESS_INSPECT] = (inspect), [ACCESS_WALK] = (walk),          \
        [ACCESS_REPLACE] = (replace), [ACCESS_CREATE] = (create), [ACCESS_DELETE] = (delete)       \
    }

// A row for the access that is wanted, and a column for the other's. Walks and inspections of one
// volume run one at a time, so that a huge or hung one cannot occupy every worker.
// clang-format off
static const unsigned char conflicts[ACCESSES][ACCESSES] = {
    //                         copy  cut   mount record inspect walk  replace create delete
    [ACCESS_COPY]    = AGAINST(GO,   GO,   GO,   GO,    GO,     GO,   WAIT,   WAIT,  WAIT),
    [ACCESS_CUT]     = AGAINST(GO,   WAIT, WAIT, GO,    GO,     GO,   PASS,   PASS,  PASS),
    [ACCESS_MOUNT]   = AGAINST(GO,   WAIT, WAIT, GO,    WAIT,   GO,   PASS,   PASS,  PASS),
    [ACCESS_RECORD]  = AGAINST(GO,   GO,   GO,   WAIT,  GO,     GO,   PASS,   PASS,  PASS),
    [ACCESS_INSPECT] = AGAINST(GO,   GO,   WAIT, GO,    WAIT,   GO,   PASS,   PASS,  PASS),
    [ACCESS_WALK]    = AGAINST(GO,   GO,   GO,   GO,    GO,     WAIT, GO,     GO,    GO),
    [ACCESS_REPLACE] = AGAINST(WAIT, WAIT, WAIT, WAIT,  WAIT,   GO,   WAIT,   WAIT,  WAIT),
    [ACCESS_CREATE]  = AGAINST(WAIT, WAIT, WAIT, WAIT,  WAIT,   GO,   WAIT,   WAIT,  WAIT),
    [ACCESS_DELETE]  = AGAINST(WAIT, WAIT, WAIT, WAIT,  WAIT,   GO,   WAIT,   WAIT,  WAIT),
};
// clang-format on

bool lock_is_on_same_item(const struct lock *a, const struct lock *b)
{
    return a->id && a->kind == b->kind && str_eq(a->id, b->id);
}

bool lock_request_blocks(const struct lock_request *request, const struct lock *wanted)
{
    for (const struct lock *other = request->locks; other < request->locks + request->count;
         other++) {
        enum conflict conflict = conflicts[wanted->access][other->access];
        if ((conflict == WAIT || (conflict == PASS && request->is_granted)) &&
            lock_is_on_same_item(other, wanted))
            return true;
    }
    return false;
}

bool lock_table_allows(const struct lock_table *table, const struct lock_request *request,
                       const struct lock *wanted)
{
    bool is_older = true;
    LIST_FOREACH (struct lock_request, other, &table->requests) {
        if (other == request)
            is_older = false;
        else if ((is_older || other->is_granted) && lock_request_blocks(other, wanted))
            return false;
    }
    return true;
}

bool lock_table_try_grant(struct lock_table *table, struct lock_request *request)
{
    for (size_t i = 0; i < request->count; i++)
        if (!lock_table_allows(table, request, &request->locks[i]))
            return false;
    request->is_granted = true;
    return true;
}

void lock_table_add(struct lock_table *table, struct lock_request *request)
{
    request->is_granted = false;
    list_append(&table->requests, &request->link);
}

void lock_table_remove(struct lock_table *table, struct lock_request *request)
{
    list_remove(&table->requests, &request->link);
    request->is_granted = false;
}
