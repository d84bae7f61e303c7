#include "cli/confirm.h"

#include <poll.h>
#include <stdio.h>
#include <strings.h>
#include <unistd.h>

#include "base/str.h"

enum exit_status confirm(const struct invocation *invocation, const char *format, ...)
{
    if (flag_value(invocation, "yes"))
        return EXIT_DONE;
    auto_arena struct arena arena = {0};
    va_list args;
    va_start(args, format);
    const char *consequence = arena_vprintf(&arena, format, args);
    va_end(args);
    if (!isatty(STDIN_FILENO))
        return command_fail(
            EXIT_USAGE, "%s There is no terminal to ask on; pass --yes to go ahead.", consequence);

    auto_buf struct buf question = {0};
    str_add_printable(&question, consequence);
    fflush(stdout);
    fprintf(stderr, "%s\nGo ahead? [y/N] ", buf_text(&question));
    char answer[64] = "";
    // Unlike read, poll ends at a signal that the command catches.
    ssize_t length = poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, -1) > 0
                         ? read(STDIN_FILENO, answer, sizeof answer - 1)
                         : 0;
    answer[strcspn(answer, "\r\n")] = '\0';
    if (length > 0 && (strcasecmp(answer, "y") == 0 || strcasecmp(answer, "yes") == 0))
        return EXIT_DONE;
    return command_fail(EXIT_FAILED, "nothing was changed");
}
