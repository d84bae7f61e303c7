#include "cli/command.h"

#include <stdio.h>

#include "base/str.h"
#include "codec/times.h"

struct invocation {
    const struct flag *flags;
    const char ***values; // one vector for each flag
    const char **operands;
    bool wants_help;
};

static const struct flag help_flag = {"help", 'h', NULL, "show this help"};

static size_t count_flags(const struct flag *flags)
{
    size_t count = 0;
    while (flags && flags[count].name)
        count++;
    return count;
}

static const char *flag_synopsis(struct arena *arena, const struct flag *flag)
{
    return arena_printf(arena, "%s--%s%s%s",
                        flag->letter ? arena_printf(arena, "-%c, ", flag->letter) : "    ",
                        flag->name, flag->value ? " " : "", str_or(flag->value, ""));
}

static void show_help(const struct command *command, struct arena *arena)
{
    printf("Usage: orlop %s [FLAGS]%s%s\n\n", command->name, command->operands ? " " : "",
           str_or(command->operands, ""));
    const char *text = str_or(command->description, command->summary);
    printf("%s%s\nFlags:\n", text, str_ends_with(text, "\n") ? "" : "\n");

    size_t count = count_flags(command->flags), width = 0;
    const char **synopses = arena_alloc(arena, (count + 1) * sizeof *synopses);
    for (size_t i = 0; i <= count; i++) {
        synopses[i] = flag_synopsis(arena, i < count ? &command->flags[i] : &help_flag);
        if (strlen(synopses[i]) > width)
            width = strlen(synopses[i]);
    }
    for (size_t i = 0; i <= count; i++)
        printf("  %-*s  %s\n", (int)width, synopses[i],
               i < count ? command->flags[i].help : help_flag.help);
}

// `spelling` is "--name" or "-n".
static int find_flag(const struct flag *flags, const char *spelling, struct arena *arena,
                     struct err *err)
{
    size_t count = count_flags(flags);
    const char **names = arena_alloc(arena, (count + 2) * sizeof *names);
    for (size_t i = 0; i < count; i++) {
        bool by_letter = flags[i].letter && spelling[1] == flags[i].letter && !spelling[2];
        if (by_letter || str_eq(str_after(spelling, "--"), flags[i].name))
            return (int)i;
        names[i] = flags[i].name;
    }
    names[count] = help_flag.name;
    const char *nearest = str_nearest(spelling + strspn(spelling, "-"), names);
    return nearest
               ? err_set(err, -EINVAL, "unknown flag %s (did you mean --%s?)", spelling, nearest)
               : err_set(err, -EINVAL, "unknown flag %s", spelling);
}

static void append(const char **vector, const char *text)
{
    vector[strv_length(vector)] = text;
}

// Returns how many arguments it took. `next` is NULL at the end of the command line.
static int parse_flag(struct invocation *invocation, const char *argument, const char *next,
                      struct arena *arena, struct err *err)
{
    size_t length = strcspn(argument, "=");
    const char *spelling = arena_strndup(arena, argument, length);
    const char *attached = argument[length] ? argument + length + 1 : NULL;
    int index = find_flag(invocation->flags, spelling, arena, err);
    if (index < 0)
        return index;

    const struct flag *flag = &invocation->flags[index];
    if (!flag->value) {
        if (attached)
            return err_set(err, -EINVAL, "%s takes no value", spelling);
        append(invocation->values[index], "");
        return 1;
    }
    // An empty value, or another flag in its place, usually comes from an unset shell variable.
    const char *value = attached ? attached : str_after(next, "--") ? NULL : next;
    if (str_empty(value))
        return err_set(err, -EINVAL, "%s needs a value: --%s %s", spelling, flag->name,
                       flag->value);
    append(invocation->values[index], value);
    return attached ? 1 : 2;
}

static int parse(const struct command *command, int argc, char **argv, struct arena *arena,
                 struct invocation *invocation, struct err *err)
{
    size_t count = count_flags(command->flags), vector_size = ((size_t)argc + 1) * sizeof(char *);
    invocation->flags = command->flags;
    invocation->operands = arena_alloc(arena, vector_size);
    invocation->values = arena_alloc(arena, count * sizeof *invocation->values);
    for (size_t i = 0; i < count; i++)
        invocation->values[i] = arena_alloc(arena, vector_size);

    bool flags_ended = false;
    for (int i = 0, taken; i < argc; i += taken) {
        taken = 1;
        if (flags_ended || argv[i][0] != '-' || !argv[i][1]) {
            append(invocation->operands, argv[i]);
        } else if (str_eq(argv[i], "--")) {
            flags_ended = true;
        } else if (str_eq(argv[i], "--help") || str_eq(argv[i], "-h")) {
            invocation->wants_help = true;
            return 0;
        } else {
            taken = parse_flag(invocation, argv[i], i + 1 < argc ? argv[i + 1] : NULL, arena, err);
            if (taken < 0)
                return taken;
        }
    }

    size_t given = strv_length(invocation->operands);
    if (given > command->most_operands)
        return err_set(err, -EINVAL, "unexpected argument \"%s\"",
                       invocation->operands[command->most_operands]);
    if (given < command->fewest_operands)
        return err_set(err, -EINVAL, "expected %s", command->operands);
    return 0;
}

enum exit_status command_run(const struct command *command, int argc, char **argv)
{
    auto_arena struct arena arena = {0};
    struct invocation invocation = {0};
    struct err err = {0};
    if (parse(command, argc, argv, &arena, &invocation, &err) < 0)
        return command_fail(EXIT_USAGE, "%s; see `orlop %s --help`", err.msg, command->name);
    if (!invocation.wants_help)
        return command->run(&invocation);
    show_help(command, &arena);
    return EXIT_DONE;
}

const char *const *flag_values(const struct invocation *invocation, const char *name)
{
    static const char *const none[] = {NULL};
    for (size_t i = 0; invocation->flags && invocation->flags[i].name; i++)
        if (str_eq(invocation->flags[i].name, name))
            return invocation->values[i];
    return none;
}

const char *flag_value(const struct invocation *invocation, const char *name)
{
    const char *const *values = flag_values(invocation, name);
    return *values ? values[strv_length(values) - 1] : NULL;
}

int flag_duration(const struct invocation *invocation, const char *name, int64_t *ms,
                  struct err *err)
{
    const char *text = flag_value(invocation, name);
    if (text && !duration_parse(text, ms))
        return err_set(err, -EINVAL, "--%s: \"%s\" is not a duration such as 500ms, 60s or 1h30m",
                       name, text);
    return 0;
}

const char *const *command_operands(const struct invocation *invocation)
{
    return invocation->operands;
}

enum exit_status command_fail(enum exit_status status, const char *format, ...)
{
    auto_arena struct arena arena = {0};
    auto_buf struct buf line = {0};
    va_list args;
    va_start(args, format);
    str_add_printable(&line, arena_vprintf(&arena, format, args));
    va_end(args);
    fflush(stdout);
    fprintf(stderr, "orlop: %s\n", buf_text(&line));
    return status;
}
