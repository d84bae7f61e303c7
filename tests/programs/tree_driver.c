// Calls src/tree for tests/harness/tree_driver.py. Each line of standard input is a command, in
// words without spaces; the reply is a line of JSON and a line with the error message, if any.
#include <inttypes.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/str.h"
#include "tree/copy/copy.h"
#include "tree/copy/file_copy.h"
#include "tree/remove.h"
#include "tree/usage.h"

// Every test runs within this, however deep its tree.
enum { MOST_DESCRIPTORS = 128 };

static atomic_bool cancelled;
static struct copy_control control = {.cancel = &cancelled, .budget_bytes = INT64_MAX};
static struct tree_copy_options options = {-1, -1, -1, -1, .control = &control};
static struct tree_copy *copy;
static int writers_met; // during one command

static int64_t number(const char *word)
{
    return strtoll(word, NULL, 10);
}

static int open_path(const char *path)
{
    return open(path, O_RDONLY | O_CLOEXEC);
}

static bool is_listed(void *words, ino_t inode)
{
    for (char **word = words; *word; word++)
        if ((ino_t)number(*word) == inode) {
            writers_met++;
            return true;
        }
    return false;
}

// SOURCE TARGET PREVIOUS DROP_LABELS WATCH SCRATCH
static int start(char **words, struct err *err)
{
    tree_copy_free(copy);
    fd_close(&options.source_fd);
    fd_close(&options.target_fd);
    fd_close(&options.previous_fd);
    fd_close(&options.scratch_fd);
    options.scratch_fd = open_path(words[5]);
    options.watch_from_entries = number(words[4]);
    options.source_fd = open_path(words[0]);
    options.target_fd = open_path(words[1]);
    options.previous_fd = str_eq(words[2], "None") ? -1 : open_path(words[2]);
    options.drop_selinux_labels = number(words[3]);
    control.spent_bytes = control.done_bytes = control.done_entries = 0;
    copy = tree_copy_new(&options);
    printf("\"reflinks\":%d,", tree_can_reflink(options.target_fd));
    return 0;
}

// BUDGET_BYTES MS_LEFT CANCELLED HURRY
static int limit(char **words, struct err *err)
{
    control.budget_bytes = number(words[0]);
    control.deadline_ms = number(words[1]) ? clock_steady_ms() + number(words[1]) : 0;
    cancelled = number(words[2]);
    control.hurry = number(words[3]);
    return 0;
}

static void print_pass(const struct tree_pass *done)
{
    printf("\"entries\":%" PRId64 ",\"bytes\":%" PRId64 ",\"disturbed\":%d,\"partial\":%d,",
           done->entries, done->bytes, done->disturbed, done->was_partial);
}

// INODE_WITH_WRITER...
static int catch_up(char **words, struct err *err)
{
    const struct tree_writers writers = {clock_wall_ns(), is_listed, words};
    for (; *words; words++)
        tree_copy_note_writer(copy, (ino_t)number(*words));
    struct tree_pass done;
    int r = tree_copy_catch_up(copy, &writers, &done, err);
    print_pass(&done);
    return r;
}

// save|trust PATH KEY
static int ledger(char **words, struct err *err)
{
    const struct ledger_file file = {AT_FDCWD, words[1], (uint64_t)number(words[2])};
    (str_eq(words[0], "save") ? tree_copy_save_ledger : tree_copy_trust_ledger)(copy, &file);
    return 0;
}

// IN_USE INODE_WITH_WRITER...
static int pass(char **words, struct err *err)
{
    const struct tree_writers writers = {clock_wall_ns(), is_listed, words + 1};
    struct tree_pass done;
    int r = tree_copy_pass(copy, number(words[0]) ? &writers : NULL, &done, err);
    print_pass(&done);
    return r;
}

// INODE_WITH_WRITER...
static int changes(char **words, struct err *err)
{
    const struct tree_writers writers = {clock_wall_ns(), is_listed, words};
    struct tree_changes found;
    int r = tree_copy_find_changes(copy, &writers, &found, err);
    printf("\"entries\":%" PRId64 ",\"bytes\":%" PRId64 ",\"quiet\":%d,\"estimated_ms\":%" PRId64
           ",",
           found.entries, found.bytes, found.quiet, found.estimated_ms);
    return r;
}

static int flush(char **words, struct err *err)
{
    return tree_copy_flush(copy, err);
}

// SOURCE TARGET
static int copy_file(char **words, struct err *err)
{
    auto_close int source = open_path(words[0]);
    auto_close int target = open(words[1], O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return tree_copy_file(source, target, &control, err);
}

// PARENT NAME
static int remove_tree(char **words, struct err *err)
{
    auto_close int parent = open_path(words[0]);
    return tree_remove(parent, words[1], &cancelled, err);
}

// FOLDER
static int measure(char **words, struct err *err)
{
    auto_close int dir = open_path(words[0]);
    struct tree_usage usage;
    int r = tree_measure(dir, &cancelled, &usage, err);
    printf("\"bytes\":%" PRId64 ",\"inodes\":%" PRId64 ",", usage.bytes, usage.inodes);
    return r;
}

static const struct {
    const char *name;
    int (*run)(char **words, struct err *err);
} commands[] = {
    {"start", start},       {"limit", limit},    {"pass", pass},          {"survey", changes},
    {"flush", flush},       {"file", copy_file}, {"remove", remove_tree}, {"measure", measure},
    {"catch-up", catch_up}, {"ledger", ledger},
};

static void answer(char *line)
{
    char *words[64] = {0}, *rest = line;
    for (size_t i = 0; rest && i + 1 < ARRAY_LEN(words); i++)
        words[i] = strsep(&rest, " ");
    struct err err = {.msg = "unknown command"};
    int r = -ENOSYS;
    writers_met = 0;
    printf("{");
    for (size_t i = 0; i < ARRAY_LEN(commands); i++)
        if (str_eq(words[0], commands[i].name))
            r = commands[i].run(words + 1, &err);
    printf("\"writers_met\":%d,", writers_met);
    printf("\"spent\":%" PRId64 ",\"errno\":%d}\n%s\n", control.spent_bytes, -r,
           r < 0 ? err.msg : "");
    fflush(stdout);
}

int main(void)
{
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){MOST_DESCRIPTORS, MOST_DESCRIPTORS});
    char line[4096];
    while (fgets(line, sizeof line, stdin)) {
        line[strcspn(line, "\n")] = '\0';
        answer(line);
    }
    tree_copy_free(copy);
    return 0;
}
