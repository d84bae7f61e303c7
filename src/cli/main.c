// Finds the command that the first one or two arguments name.
#include <signal.h>
#include <stdio.h>

#include "base/str.h"
#include "cli/command.h"

// In the order of `orlop --help`.
// clang-format off
static const struct command *const commands[] = {
    &run_command,
    &status_command,
    &doctor_command,
    &df_command,
    &volume_list_command,
    &volume_show_command,
    &volume_adopt_command,
    &volume_delete_command,
    &volume_undelete_command,
    &volume_export_command,
    &volume_import_command,
    &volume_migrate_command,
    &volume_move_command,
    &volume_rollback_command,
    &volume_unmount_command,
    &snapshot_list_command,
    &snapshot_show_command,
    &snapshot_ls_command,
    &snapshot_cp_command,
    &snapshot_adopt_command,
    &snapshot_delete_command,
    &snapshot_undelete_command,
    &snapshot_export_command,
    &snapshot_export_all_command,
    &pool_list_command,
    &pool_forget_command,
    &backup_init_command,
    &backup_run_command,
    &backup_list_command,
    &backup_restore_command,
    &backup_check_command,
    &backup_prune_command,
    &share_list_command,
    &share_check_command,
    &metrics_command,
    &thaw_command,
    &apply_command,
    &render_command,
    &kubeconfig_command,
    &uninstall_command,
    &version_command,
};
// clang-format on

// The second word of a two-word command in that group, or NULL.
static const char *verb_in(const struct command *command, const char *group)
{
    const char *rest = str_after(command->name, group);
    return rest && *rest == ' ' ? rest + 1 : NULL;
}

// A NULL group lists every command.
static void list_commands(FILE *out, const char *group)
{
    if (group)
        fprintf(out, "Usage: orlop %s COMMAND [FLAGS]\n", group);
    else
        fputs("Orlop is the storage stack of an edge Kubernetes node.\n\n"
              "Usage: orlop COMMAND [FLAGS]\n",
              out);
    fputs("\nCommands:\n", out);
    for (size_t i = 0; i < ARRAY_LEN(commands); i++)
        if (!commands[i]->hidden && (!group || verb_in(commands[i], group)))
            fprintf(out, "  %-19s  %s\n", commands[i]->name, commands[i]->summary);
    fputs("\n`orlop COMMAND --help` describes a command and its flags.\n"
          "Exit status: 0 done or healthy, 1 failed or unhealthy, 2 wrong usage or "
          "configuration.\n",
          out);
}

static bool asks_for_help(const char *word)
{
    return str_eq(word, "--help") || str_eq(word, "-h") || str_eq(word, "help");
}

static enum exit_status refuse_unknown(const char *group, const char *word)
{
    auto_arena struct arena arena = {0};
    const char *names[ARRAY_LEN(commands) + 1] = {0};
    for (size_t i = 0, count = 0; i < ARRAY_LEN(commands); i++) {
        const char *name = commands[i]->name;
        name =
            group ? verb_in(commands[i], group) : arena_strndup(&arena, name, strcspn(name, " "));
        if (name && !commands[i]->hidden)
            names[count++] = name;
    }
    const char *prefix = group ? arena_printf(&arena, "%s ", group) : "";
    const char *nearest = str_nearest(word, names);
    return command_fail(
        EXIT_USAGE, "unknown command \"%s%s\"%s; see `orlop %s--help`", prefix, word,
        nearest ? arena_printf(&arena, " (did you mean \"%s%s\"?)", prefix, nearest) : "", prefix);
}

static enum exit_status dispatch(int count, char **words)
{
    const char *group = NULL;
    for (size_t i = 0; count > 0 && i < ARRAY_LEN(commands); i++) {
        const char *verb = verb_in(commands[i], words[0]);
        if (str_eq(commands[i]->name, words[0]))
            return command_run(commands[i], count - 1, words + 1);
        if (verb && count > 1 && str_eq(verb, words[1]))
            return command_run(commands[i], count - 2, words + 2);
        if (verb)
            group = words[0];
    }

    const char *word = words[group ? 1 : 0];
    if (word && !asks_for_help(word))
        return refuse_unknown(group, word);
    list_commands(word ? stdout : stderr, group);
    return word ? EXIT_DONE : EXIT_USAGE;
}

int main(int argc, char **argv)
{
    // A peer that hangs up is an error to handle, in the daemon and in every client.
    signal(SIGPIPE, SIG_IGN);

    // Scripts read --version, so on its own it gives one line.
    char *short_version[] = {argv[0], "version", "--short", NULL};
    if (argc == 2 && str_eq(argv[1], "--version")) {
        argv = short_version;
        argc = 3;
    } else if (argc > 2 && str_eq(argv[1], "--version")) {
        argv[1] = "version";
    }
    if (argc > 2 && str_eq(argv[1], "help")) {
        memmove(argv + 1, argv + 2, (size_t)(argc - 2) * sizeof *argv);
        argv[argc - 1] = "--help";
    }
    enum exit_status status = dispatch(argc - 1, argv + 1);
    if (fflush(stdout) == 0 && !ferror(stdout))
        return status;
    return errno == EPIPE ? EXIT_FAILED
                          : command_fail(EXIT_FAILED, "write the output: %s", strerror(errno));
}
