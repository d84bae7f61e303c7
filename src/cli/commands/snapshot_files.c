// orlop snapshot ls, and orlop snapshot cp.
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/str.h"
#include "cli/destination.h"
#include "cli/relay.h"
#include "cli/remote.h"
#include "cli/table.h"
#include "codec/quantity.h"

#define METHOD "snapshot.read"

static int read_to_end(void *context, struct source *in, struct err *err)
{
    char chunk[4096];
    int got;
    while ((got = in->read(in, chunk, sizeof chunk, err)) > 0)
        buf_add(context, chunk, (size_t)got);
    return got;
}

static int by_name(const void *first, const void *second)
{
    const struct json *const *a = first, *const *b = second;
    return strcmp(str_or(json_get_string(*a, "name"), ""), str_or(json_get_string(*b, "name"), ""));
}

static struct json *sorted_entries(struct arena *arena, struct buf *lines)
{
    auto_buf struct buf parsed = {0};
    for (char *rest = lines->data, *line; (line = strsep(&rest, "\n")) && *line;) {
        struct json *entry = json_parse_or_null(arena, line);
        if (entry)
            buf_add(&parsed, (const void *)&entry, sizeof(struct json *));
    }
    struct json **entries = (void *)parsed.data, *array = json_new(arena, JSON_ARRAY);
    size_t count = parsed.length / sizeof(struct json *);
    if (count)
        qsort(entries, count, sizeof(struct json *), by_name);
    for (size_t i = 0; i < count; i++)
        json_append(array, entries[i]);
    return array;
}

static void show_entries(const struct json *result, struct arena *arena)
{
    struct table table = {.arena = arena};
    table_add(&table, "TYPE", "MODE", "OWNER", "SIZE", "MODIFIED", "NAME");
    JSON_FOREACH (entry, json_member(result, "entries")) {
        const char *type = json_get_string(entry, "type"), *name = json_get_string(entry, "name");
        const char *target = json_get_string(entry, "target");
        table_add(&table, type, json_get_string(entry, "mode"),
                  arena_printf(arena, "%" PRId64 ":%" PRId64, json_get_int(entry, "uid", 0),
                               json_get_int(entry, "gid", 0)),
                  str_eq(type, "file") ? quantity_human(json_get_int(entry, "bytes", 0)).text
                                       : NULL,
                  json_get_string(entry, "modifiedAt"),
                  target ? str_join(arena, name, " -> ", target, NULL) : name);
    }
    table_print(&table);
}

// The control protocol carries text, and would change other bytes.
static enum exit_status prepare(const struct invocation *invocation, const char *form,
                                struct arena *arena, const char **ret_socket,
                                struct json **ret_params)
{
    const char *const *operands = command_operands(invocation);
    const char *path = str_or(operands[1], "/");
    struct err err;
    *ret_params = json_build(arena, "{name: %s, path: %s, form: %s}", operands[0], path, form);
    if (remote_socket(invocation, arena, ret_socket, &err) < 0)
        return command_fail(EXIT_USAGE, "%s", err.msg);
    if (!json_is_utf8(path, strlen(path)))
        return command_fail(EXIT_USAGE, "PATH is not UTF-8; name the directory that holds it");
    return EXIT_DONE;
}

static enum exit_status list_files(const struct invocation *invocation)
{
    auto_arena struct arena arena = {0};
    auto_buf struct buf lines = {0};
    const char *socket;
    struct json *params, *result;
    struct err err;
    enum exit_status status = prepare(invocation, "listing", &arena, &socket, &params);
    if (status != EXIT_DONE)
        return status;
    if (relay_call_reading(read_to_end, &lines, socket, METHOD, params, &arena, &result, &err) < 0)
        return command_fail(EXIT_FAILED, "%s", err.msg);
    json_set(result, "entries", sorted_entries(&arena, &lines));
    remote_print(invocation, result, show_entries);
    return EXIT_DONE;
}

static void show_copied(const struct json *result, struct arena *arena)
{
    auto_buf struct buf line = {0};
    str_add_printable(&line, arena_printf(arena, "Copied to %s, as it was at %s.",
                                          json_get_string(result, "destination"),
                                          json_get_string(result, "takenAt")));
    puts(line.data);
}

static enum exit_status copy_files(const struct invocation *invocation)
{
    auto_arena struct arena arena = {0};
    const char *const *operands = command_operands(invocation);
    bool to_output = str_eq(operands[2], "-");
    const char *socket;
    struct json *params, *result;
    struct err err;
    enum exit_status status =
        prepare(invocation, to_output ? "content" : "tar", &arena, &socket, &params);
    if (status != EXIT_DONE)
        return status;
    if (to_output && flag_value(invocation, "json"))
        return command_fail(EXIT_USAGE, "the file cannot share standard output with --json");
    if (to_output)
        return relay_call(&(struct relay){.fd = STDOUT_FILENO}, socket, METHOD, params, &arena,
                          &result, &err) < 0
                   ? command_fail(EXIT_FAILED, "%s", err.msg)
                   : EXIT_DONE;

    auto_destination struct destination destination = DESTINATION_NONE;
    if (destination_open(&destination, operands[2], operands[1],
                         flag_value(invocation, "overwrite"), &arena, &err) < 0 ||
        relay_call_reading(destination_extract, &destination, socket, METHOD, params, &arena,
                           &result, &err) < 0 ||
        destination_commit(&destination, json_get_string(result, "file.type"), &err) < 0)
        return command_fail(EXIT_FAILED, "%s", err.msg);
    json_set(result, "destination", json_build(&arena, "%s", destination.path));
    remote_print(invocation, result, show_copied);
    return EXIT_DONE;
}

const struct command snapshot_ls_command = {
    .name = "snapshot ls",
    .summary = "list the files in a snapshot",
    .description =
        "Lists one directory of a snapshot. PATH starts at the top of the volume. SNAPSHOT\n"
        "is an id, NAMESPACE/NAME, or a NAMESPACE/CLAIM for its newest snapshot. It works\n"
        "without the API server.",
    .flags = (const struct flag[]){REMOTE_FLAGS, {0}},
    .run = list_files,
    .operands = "SNAPSHOT [PATH]",
    .fewest_operands = 1,
    .most_operands = 2,
};

const struct command snapshot_cp_command = {
    .name = "snapshot cp",
    .summary = "copy a file or directory out of a snapshot",
    .description =
        "Copies a file or a directory out of a snapshot, with its owner, mode and times.\n"
        "SNAPSHOT and PATH are as for `orlop snapshot ls`. If DESTINATION is a directory,\n"
        "the copy goes into it. With - as DESTINATION, a file goes to standard output.",
    .flags = (const struct flag[]){{"overwrite", 0, NULL, "replace a file that has the name"},
                                   REMOTE_FLAGS,
                                   {0}},
    .run = copy_files,
    .operands = "SNAPSHOT PATH DESTINATION",
    .fewest_operands = 3,
    .most_operands = 3,
};
