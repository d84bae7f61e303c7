#include "cli/progress.h"

#include <stdio.h>
#include <unistd.h>

#include "base/str.h"
#include "cli/remote.h"
#include "codec/quantity.h"
#include "control/client.h"

#define CLEAR_LINE "\r\033[K"

static volatile sig_atomic_t interrupted;

static void note_interrupt(int number)
{
    interrupted = number;
}

static void draw(void *context, const struct json *progress)
{
    static const char filled[] = "########################";
    enum { WIDTH = sizeof filled - 1 };
    *(bool *)context = true;
    int64_t done = json_get_int(progress, "doneBytes", 0);
    int64_t total = json_get_int(progress, "totalBytes", 0);
    auto_buf struct buf line = {0};
    buf_printf(&line, CLEAR_LINE "%-10s ",
               interrupted ? "cancelling" : str_or(json_get_string(progress, "phase"), ""));
    if (total > 0) {
        int percent = done < total ? (int)(done / (total / 100 + 1)) : 100;
        buf_printf(&line, "[%-*.*s] %3d%%  %s of %s", WIDTH, WIDTH * percent / 100, filled, percent,
                   quantity_human(done).text, quantity_human(total).text);
    }
    fputs(buf_text(&line), stderr);
}

int progress_call(const char *socket, const char *method, const struct json *params, int descriptor,
                  struct arena *arena, struct json **ret_result, struct err *err)
{
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP};
    struct sigaction before[ARRAY_LEN(signals)];
    const struct sigaction once = {.sa_handler = note_interrupt,
                                   .sa_flags = (int)SA_RESETHAND | SA_RESTART};
    // A signal that is ignored, as under nohup, stays ignored.
    for (size_t i = 0; i < ARRAY_LEN(signals); i++)
        if (sigaction(signals[i], NULL, &before[i]) == 0 && before[i].sa_handler != SIG_IGN)
            sigaction(signals[i], &once, NULL);

    bool drawn = false;
    bool has_terminal = isatty(STDERR_FILENO) && !str_eq(getenv("TERM"), "dumb");
    const struct control_request request = {.method = method,
                                            .params = params,
                                            .silence_ms = REMOTE_SILENCE_MS,
                                            .progress = has_terminal ? draw : NULL,
                                            .context = &drawn,
                                            .descriptor = descriptor < 0 ? NULL : &descriptor,
                                            .cancel = &interrupted};
    int r = control_send(socket, &request, arena, ret_result, err);
    if (drawn)
        fputs(CLEAR_LINE, stderr);
    for (size_t i = 0; i < ARRAY_LEN(signals); i++)
        sigaction(signals[i], &before[i], NULL);
    return r < 0 && interrupted ? progress_check_interrupt(err) : r;
}

int progress_check_interrupt(struct err *err)
{
    return interrupted ? err_set(err, -ECANCELED, "cancelled") : 0;
}
