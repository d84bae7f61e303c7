// A change of more than one rename is first written to moves.json, which is removed once all the
// renames are durable. If the next start finds that file, it makes the renames that are left. A
// rename is left if its source exists. An exchange is left if the record at its source still has
// the exchange's id, since the directory that takes its place has an older one.
#include "store/moves.h"

#include <pthread.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/file.h"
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

enum { LARGEST_MOVES_FILE = 16 << 20 };

const char *store_item_path(struct arena *arena, enum item_kind kind, const char *id)
{
    return str_join(arena, store_directory_name(kind), "/", id, NULL);
}

const char *draft_path(struct arena *arena, const struct draft *draft)
{
    return str_join(arena, "incoming/", draft->name, NULL);
}

const char *store_trash_path(struct arena *arena)
{
    char unique[STORE_ID_DIGITS + 1];
    random_hex(unique, STORE_ID_DIGITS);
    return str_join(arena, "trash/", unique, NULL);
}

// The directory whose flush makes a rename between the two paths durable.
static struct item_directory *directory_of(const struct store *store, const char *a, const char *b)
{
    for (int kind = 0; kind < ITEM_KINDS; kind++)
        if (str_after(a, store_directory_name(kind)) || str_after(b, store_directory_name(kind)))
            return store->item_directories[kind];
    return store->kept_directory;
}

static int rename_once(const struct store *store, const char *from, const char *to, int flags)
{
    struct item_directory *directory = directory_of(store, from, to);
    item_directory_begin_change(directory);
    long r = flags ? syscall(SYS_renameat2, store->root_fd, from, store->root_fd, to, flags)
                   : renameat(store->root_fd, from, store->root_fd, to);
    item_directory_end_change(directory);
    return r < 0 ? -errno : 0;
}

static int rename_path(const struct store *store, const char *from, const char *to, int flags,
                       struct err *err)
{
    int r = rename_once(store, from, to, flags);
    if (reserve_file_give_up(store, r))
        r = rename_once(store, from, to, flags);
    return r < 0 ? err_set(err, r, "move %s to %s: %s", from, to, strerror(-r)) : 0;
}

static int make_move(const struct store *store, const struct move *move, struct err *err)
{
    return move->exchange_with
               ? rename_path(store, move->from, move->exchange_with, RENAME_EXCHANGE, err)
               : rename_path(store, move->from, move->to, 0, err);
}

// What is in the trash may be half removed already.
static void take_back(const struct store *store, struct move *moves, size_t count)
{
    struct err ignored;
    for (struct move *move = moves; move < moves + count; move++)
        if (move->is_done && move->exchange_with)
            move->is_done = make_move(store, move, &ignored) < 0;
        else if (move->is_done && !str_after(move->to, "trash/"))
            move->is_done = move->is_at_to =
                rename_path(store, move->to, move->from, 0, &ignored) < 0;
    store_flush_all(store, &ignored);
}

static int make_moves(const struct store *store, struct move *moves, size_t count, struct err *err)
{
    int r = 0;
    for (struct move *move = moves; r == 0 && move < moves + count; move++) {
        r = make_move(store, move, err);
        move->is_done = r == 0;
        move->is_at_to = r == 0 && !move->exchange_with;
    }
    if (r < 0 || store_flush_all(store, err) < 0) {
        take_back(store, moves, count);
        return err_code(err);
    }
    for (struct move *move = moves; move < moves + count; move++)
        if (move->exchange_with && move->to) {
            move->is_at_to = rename_path(store, move->from, move->to, 0, err) == 0;
            if (!move->is_at_to)
                log_warn("the data that was replaced may not be kept: %s", err->msg);
        }
    return store_flush_all(store, err);
}

static int write_moves_file(const struct store *store, const struct move *moves, size_t count,
                            struct err *err)
{
    auto_arena struct arena arena = {0};
    struct json *list = json_new(&arena, JSON_ARRAY);
    for (const struct move *move = moves; move < moves + count; move++)
        json_append(list,
                    json_build(&arena, "{from: %s, to: %s, exchangeWith: %s, exchangeId: %ld}",
                               move->from, move->to, move->exchange_with, move->exchange_id));
    // The file must not name a draft that a power cut would lose.
    if (str_after(moves->from, "incoming/") && dir_flush(store->incoming_fd, err) < 0)
        return err_code(err);
    int r = document_replace(store->root_fd, MOVES_FILE, list, err);
    if (reserve_file_give_up(store, r))
        r = document_replace(store->root_fd, MOVES_FILE, list, err);
    return r;
}

static int remove_moves_file(const struct store *store, struct err *err)
{
    if (unlinkat(store->root_fd, MOVES_FILE, 0) < 0 && errno != ENOENT)
        return err_sys(err, "remove " MOVES_FILE);
    return dir_flush(store->root_fd, err);
}

static int move_together(const struct store *store, struct move *moves, size_t count,
                         struct err *err)
{
    static pthread_mutex_t one_moves_file = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&one_moves_file);
    int r = write_moves_file(store, moves, count, err);
    if (r == 0)
        r = make_moves(store, moves, count, err);
    struct err removal;
    if (remove_moves_file(store, &removal) < 0 && r == 0)
        r = err_set(err, removal.code, "%s", removal.msg);
    pthread_mutex_unlock(&one_moves_file);
    return r;
}

int store_move(const struct store *store, struct move *moves, size_t count, struct err *err)
{
    for (const struct move *move = moves; move < moves + count; move++)
        if (str_after(move->to, KEPT_DIRECTORY "/") && kept_directory_make(store, err) < 0)
            return err_code(err);
    bool is_one_rename = count == 1 && !(moves->exchange_with && moves->to);
    return (is_one_rename ? make_moves : move_together)(store, moves, count, err);
}

static int finish_move(const struct store *store, const struct json *move, struct err *err)
{
    auto_arena struct arena arena = {0};
    const char *from = str_or(json_get_string(move, "from"), ""), *to = json_get_string(move, "to");
    const char *volume = json_get_string(move, "exchangeWith");
    struct json *record;
    int r = 0;
    if (volume)
        r = document_read(store->root_fd, str_join(&arena, from, "/" RECORD_FILE, NULL), &arena,
                          &record, err);
    if (volume && r == 0 &&
        json_equal(json_member(record, "exchangeId"), json_member(move, "exchangeId"))) {
        r = rename_path(store, from, volume, RENAME_EXCHANGE, err);
        // Otherwise the rename below could outlast a power cut that the exchange does not.
        if (r == 0)
            r = store_flush_all(store, err);
    }
    if (r == 0 && to)
        r = rename_path(store, from, to, 0, err);
    return r == -ENOENT ? 0 : r;
}

int store_finish_moves(const struct store *store, struct err *err)
{
    auto_arena struct arena arena = {0};
    auto_buf struct buf text = {0};
    struct json *moves;
    int r = file_read(store->root_fd, MOVES_FILE, LARGEST_MOVES_FILE, &text, err);
    if (r == -ENOENT)
        return 0;
    if (r < 0 || json_parse(&arena, buf_text(&text), text.length, &moves, err) < 0)
        return err_wrap(err, "read " MOVES_FILE);
    log_info("finishing a change that was interrupted");
    JSON_FOREACH (move, moves)
        if (finish_move(store, move, err) < 0)
            return err_code(err);
    return store_flush_all(store, err) < 0 ? err_code(err) : remove_moves_file(store, err);
}
