// A change of more than one rename is first written to incoming/moves.json, which is removed once
// all the renames are durable. If the next start finds that file, it makes the renames that are
// left. A rename is left if its source exists. An exchange is left if the record at its source
// still has the exchange's id, since the directory that takes its place has an older one.
//
// That is right only if nothing else has happened to the items meanwhile. So a change that cannot
// be taken back, or whose file cannot be removed, keeps its items out of use until it can. And the
// file lies in incoming/, which a release that does not know it empties when it starts.
//
// What is in the trash may be half removed, so an item that is erased waits in incoming/ until the
// change can no longer be taken back.
#include "store/moves.h"

#include <pthread.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/file.h"
#include "base/list.h"
#include "base/log.h"
#include "base/random.h"
#include "base/str.h"
#include "store/item_directory.h"
#include "store/kept_files.h"
#include "store/record_file.h"
#include "store/trash.h"

#ifndef RENAME_EXCHANGE
#define RENAME_EXCHANGE (1 << 1)
#endif

#define MOVES_FILE "moves.json"
#define INCOMING "incoming/"

enum { LARGEST_MOVES_FILE = 16 << 20 };

struct change {
    struct arena arena; // holds the change itself
    struct move *moves;
    size_t count;
    size_t to_take_back; // so many of the first moves
    bool has_moved, has_file;
    // A start could not finish it. The catalog shows it half done, so only another start may.
    bool awaits_restart;
    struct list_link link;
};

struct journal {
    pthread_mutex_t mutex; // for the file and the list
    struct list unsettled; // of struct change
    atomic_bool has_unsettled;
};

const char *store_item_path(struct arena *arena, enum item_kind kind, const char *id)
{
    return str_join(arena, store_directory_name(kind), "/", id, NULL);
}

const char *draft_take_path(struct arena *arena, struct draft *draft)
{
    draft->in_incoming = false;
    return str_join(arena, INCOMING, draft->name, NULL);
}

static struct change *change_new(size_t most_moves)
{
    struct arena arena = {0};
    struct change *change = ARENA_NEW(&arena, struct change);
    change->moves = arena_alloc(&arena, most_moves * sizeof *change->moves);
    change->arena = arena;
    return change;
}

static void change_free(struct change *change)
{
    struct arena arena = change->arena;
    arena_free(&arena);
}

static void change_add(struct change *change, const char *from, const char *to, int64_t exchange_id)
{
    char unique[STORE_ID_DIGITS + 1] = "";
    if (!to)
        random_hex(unique, STORE_ID_DIGITS);
    change->moves[change->count++] =
        (struct move){.from = arena_strdup(&change->arena, from),
                      .to = str_join(&change->arena, str_or(to, INCOMING), unique, NULL),
                      .exchange_id = exchange_id};
}

static bool change_names(const struct change *change, const char *id)
{
    for (const struct move *move = change->moves; move < change->moves + change->count; move++)
        if (str_ends_with(move->from, id) || str_ends_with(move->to, id))
            return true;
    return false;
}

struct journal *journal_new(void)
{
    struct journal *journal = xzalloc(sizeof *journal);
    pthread_mutex_init(&journal->mutex, NULL);
    return journal;
}

void journal_free(struct journal *journal)
{
    if (!journal)
        return;
    LIST_FOREACH (struct change, change, &journal->unsettled)
        change_free(change);
    pthread_mutex_destroy(&journal->mutex);
    free(journal);
}

static void leave_unsettled(struct journal *journal, struct change *change, const struct err *cause)
{
    log_warn("the change that moves %s is left unfinished, and its items cannot be used: %s",
             change->moves->from, cause->msg);
    list_append(&journal->unsettled, &change->link);
    journal->has_unsettled = true;
}

// The directory whose flush makes a rename between the two paths durable.
static struct item_directory *directory_of(const struct store *store, const char *a, const char *b)
{
    for (int kind = 0; kind < ITEM_KINDS; kind++)
        if (str_after(a, store_directory_name(kind)) || str_after(b, store_directory_name(kind)))
            return store->item_directories[kind];
    return store->kept_directory;
}

static int rename_once(const struct store *store, const char *from, const char *to, bool exchanges)
{
    struct item_directory *directory = directory_of(store, from, to);
    item_directory_begin_change(directory);
    long r = exchanges
                 ? syscall(SYS_renameat2, store->root_fd, from, store->root_fd, to, RENAME_EXCHANGE)
                 : renameat(store->root_fd, from, store->root_fd, to);
    item_directory_end_change(directory);
    return r < 0 ? -errno : 0;
}

static int rename_path(const struct store *store, const char *from, const char *to, bool exchanges,
                       struct err *err)
{
    int r = rename_once(store, from, to, exchanges);
    if (reserve_file_give_up(store, r))
        r = rename_once(store, from, to, exchanges);
    return r < 0 ? err_set(err, r, "move %s to %s: %s", from, to, strerror(-r)) : 0;
}

static int remove_moves_file(const struct store *store, struct err *err)
{
    if (unlinkat(store->incoming_fd, MOVES_FILE, 0) < 0 && errno != ENOENT)
        return err_sys(err, "remove " INCOMING MOVES_FILE);
    return dir_flush(store->incoming_fd, err);
}

// One that cannot move goes at the next start.
static void trash_if_incoming(const struct store *store, const char *path)
{
    struct err ignored;
    const char *name = str_after(path, INCOMING);
    if (name && faccessat(store->incoming_fd, name, F_OK, 0) == 0)
        trash_put(store, store->incoming_fd, name, &ignored);
}

// Ends a change that has succeeded or failed. It may be repeated until it succeeds.
static int settle(const struct store *store, struct change *change, struct err *err)
{
    if (change->awaits_restart)
        return err_set(err, -EUCLEAN,
                       "a change of several items was interrupted, and the disk did not let the "
                       "last start finish it; restart Orlop once the disk takes writes");
    for (; change->to_take_back; change->to_take_back--) {
        const struct move *move = &change->moves[change->to_take_back - 1];
        if (rename_path(store, move->to, move->from, move->exchange_id, err) < 0)
            return err_code(err);
    }
    if ((change->has_moved && store_flush_all(store, err) < 0) ||
        (change->has_file && remove_moves_file(store, err) < 0))
        return err_code(err);
    for (const struct move *move = change->moves; move < change->moves + change->count; move++) {
        trash_if_incoming(store, move->from);
        trash_if_incoming(store, move->to);
    }
    return 0;
}

// With the mutex.
static int settle_those_naming(const struct store *store, const char *id, struct err *err)
{
    struct journal *journal = store->journal;
    LIST_FOREACH (struct change, change, &journal->unsettled) {
        if (!change_names(change, id))
            continue;
        if (settle(store, change, err) < 0)
            return err_wrap(err, "end an earlier change");
        list_remove(&journal->unsettled, &change->link);
        journal->has_unsettled = journal->unsettled.first != NULL;
        change_free(change);
    }
    return 0;
}

bool store_has_unsettled_moves(const struct store *store)
{
    return store->journal->has_unsettled;
}

int store_settle_moves(const struct store *store, const char *id, struct err *err)
{
    if (!store_has_unsettled_moves(store))
        return 0;
    pthread_mutex_lock(&store->journal->mutex);
    int r = settle_those_naming(store, id, err);
    pthread_mutex_unlock(&store->journal->mutex);
    return r;
}

static int write_moves_file(const struct store *store, struct change *change, struct err *err)
{
    auto_arena struct arena arena = {0};
    struct json *list = json_new(&arena, JSON_ARRAY);
    for (const struct move *move = change->moves; move < change->moves + change->count; move++)
        json_append(list, json_build(&arena, "{from: %s, to: %s, exchangeId: %ld}", move->from,
                                     move->to, move->exchange_id));
    // The file must not name a draft that a power cut would lose.
    if (str_after(change->moves->from, INCOMING) && dir_flush(store->incoming_fd, err) < 0)
        return err_code(err);
    int r = document_replace(store->incoming_fd, MOVES_FILE, list, err);
    if (reserve_file_give_up(store, r))
        r = document_replace(store->incoming_fd, MOVES_FILE, list, err);
    // A read-only filesystem refuses even to remove a file that is not there.
    change->has_file =
        r == 0 || faccessat(store->incoming_fd, MOVES_FILE, F_OK, 0) == 0 || errno != ENOENT;
    return r;
}

static int make_moves(const struct store *store, struct change *change, struct err *err)
{
    const struct move *move, *end = change->moves + change->count;
    for (move = change->moves; move < end; move++)
        if (str_after(move->to, KEPT_DIRECTORY "/") && kept_directory_make(store, err) < 0)
            return err_code(err);
    if (change->count > 1 && write_moves_file(store, change, err) < 0)
        return err_code(err);
    for (move = change->moves; move < end; move++) {
        if (rename_path(store, move->from, move->to, move->exchange_id, err) < 0)
            return err_code(err);
        change->has_moved = true;
        change->to_take_back++;
    }
    if (store_flush_all(store, err) < 0)
        return err_code(err);
    change->to_take_back = 0;
    return 0;
}

// Single renames do without the mutex, so that those of a burst share a flush.
int store_move(const struct store *store, const struct move *moves, size_t count, struct err *err)
{
    struct journal *journal = store->journal;
    struct change *change = change_new(count);
    for (size_t i = 0; i < count; i++)
        change_add(change, moves[i].from, moves[i].to, moves[i].exchange_id);
    bool is_locked = count > 1;
    if (is_locked)
        pthread_mutex_lock(&journal->mutex);
    int r = is_locked ? settle_those_naming(store, "", err)
                      : store_settle_moves(store, moves->from, err);
    if (r == 0)
        r = make_moves(store, change, err);
    struct err trouble;
    if (settle(store, change, &trouble) == 0) {
        change_free(change);
    } else {
        if (!is_locked)
            pthread_mutex_lock(&journal->mutex);
        is_locked = true;
        leave_unsettled(journal, change, &trouble);
    }
    if (is_locked)
        pthread_mutex_unlock(&journal->mutex);
    return r;
}

static bool must_not_stop_deletion(int code)
{
    return code == -ENOSPC || code == -EDQUOT || code == -ENOENT;
}

static int discard_alone(const struct store *store, struct move *move, struct err *err)
{
    int r = store_move(store, move, 1, err);
    move->is_done = r == 0;
    if (!must_not_stop_deletion(r))
        return r;
    if (store_settle_moves(store, move->from, err) < 0)
        return err_code(err);
    if (move->to && r != -ENOENT)
        log_warn("%s is not kept, since the disk is full", move->from);
    move->to = NULL;
    struct item_directory *directory = directory_of(store, move->from, NULL);
    item_directory_begin_change(directory);
    r = trash_put(store, store->root_fd, move->from, err);
    item_directory_end_change(directory);
    move->is_done = r == 0 || r == -ENOENT;
    return move->is_done ? item_directory_flush(directory, err) : r;
}

int store_discard(const struct store *store, struct move *moves, size_t count, struct err *err)
{
    int r = store_move(store, moves, count, err);
    if (reserve_file_give_up(store, r))
        r = store_move(store, moves, count, err);
    for (size_t i = 0; i < count; i++)
        moves[i].is_done = r == 0;
    if (!must_not_stop_deletion(r))
        return r;
    for (size_t i = 0; i < count; i++)
        if (discard_alone(store, &moves[i], err) < 0)
            return err_code(err);
    return 0;
}

static int finish_move(const struct store *store, const struct move *move, struct err *err)
{
    auto_arena struct arena arena = {0};
    struct json *record = NULL;
    int r = 0;
    if (move->exchange_id)
        r = document_read(store->root_fd, str_join(&arena, move->from, "/" RECORD_FILE, NULL),
                          &arena, &record, err);
    if (r == 0 && json_get_int(record, "exchangeId", 0) == move->exchange_id)
        r = rename_path(store, move->from, move->to, move->exchange_id, err);
    return r == -ENOENT ? 0 : r;
}

static int finish(const struct store *store, struct change *change, struct err *err)
{
    // An Orlop that was killed may not have flushed the file's name.
    int r = dir_flush(store->incoming_fd, err);
    for (size_t i = 0; r == 0 && i < change->count; i++)
        r = finish_move(store, &change->moves[i], err);
    return r < 0 ? r : settle(store, change, err);
}

int store_finish_moves(const struct store *store, struct err *err)
{
    auto_arena struct arena arena = {0};
    auto_buf struct buf text = {0};
    struct err trouble;
    int r = file_read(store->incoming_fd, MOVES_FILE, LARGEST_MOVES_FILE, &text, err);
    if (r < 0)
        return r == -ENOENT ? 0 : err_wrap(err, "read " INCOMING MOVES_FILE);
    struct json *moves = json_parse_or_null(&arena, buf_text(&text));
    struct change *change = change_new(json_is(moves, JSON_ARRAY) ? moves->length : 0);
    change->has_moved = change->has_file = true;
    JSON_FOREACH (move, json_is(moves, JSON_ARRAY) ? moves : NULL)
        if (json_get_string(move, "from") && json_get_string(move, "to"))
            change_add(change, json_get_string(move, "from"), json_get_string(move, "to"),
                       json_get_int(move, "exchangeId", 0));
    if (change->count)
        log_info("finishing a change that was interrupted");
    else
        log_warn(INCOMING MOVES_FILE
                 " is damaged, so a change of several items may stay half done");
    change->awaits_restart = change->count && finish(store, change, &trouble) < 0;
    if (change->awaits_restart)
        leave_unsettled(store->journal, change, &trouble);
    else
        change_free(change);
    return 0;
}
