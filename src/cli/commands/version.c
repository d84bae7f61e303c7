// orlop version
#include <stdio.h>

#include "base/version.h"
#include "cli/remote.h"
#include "net/tls/tls.h"

static void show(const struct json *result, struct arena *arena)
{
    (void)arena;
    printf("orlop %s\n", json_get_string(result, "version"));
    JSON_FOREACH (library, json_member(result, "libraries"))
        printf("  %s %s\n", library->key, library->text);
}

static enum exit_status show_version(const struct invocation *invocation)
{
    static const struct {
        const char *name, *version;
    } built_in[] = {LIBRARY_VERSIONS};
    auto_arena struct arena arena = {0};
    struct json *libraries = flag_value(invocation, "short") ? NULL : json_new(&arena, JSON_OBJECT);
    for (size_t i = 0; libraries && i < ARRAY_LEN(built_in); i++)
        json_set(libraries, built_in[i].name, json_build(&arena, "%s", built_in[i].version));
    if (libraries && tls_build.library)
        json_set(libraries, tls_build.library, json_build(&arena, "%s", tls_build.library_version));
    remote_print(invocation,
                 json_build(&arena, "{version: %s, libraries: %p}", ORLOP_VERSION, libraries),
                 show);
    return EXIT_DONE;
}

const struct command version_command = {
    .name = "version",
    .summary = "print this binary's version",
    .description = "Prints the version of this binary, and below it those of the libraries that\n"
                   "are built into it. `orlop status` shows the version of the running daemon.",
    .flags = (const struct flag[]){{"short", 0, NULL,
                                    "leave the libraries out, as `orlop --version` does"},
                                   {"json", 0, NULL, "print JSON"},
                                   {0}},
    .run = show_version,
};
