#include "cli/progress.h"

#include <stdio.h>
#include <unistd.h>

#include "base/str.h"
#include "cli/remote.h"
#include "codec/quantity.h"
#include "control/client.h"

#define CLEAR_LINE "\r\033[K"

static volatile sig_atomic_t interrupted;
static bool is_drawn;

static void note_interrupt(int number)
{
    interrupted = number;
}

bool progress_has_terminal(void)
{
    return isatty(STDERR_FILENO) && !str_eq(getenv("TERM"), "dumb");
}

void progress_draw(const char *phase, int64_t done, int64_t total)
{
    static const char filled[] = "########################";
    enum { WIDTH = sizeof filled - 1 };
    auto_buf struct buf line = {0};
    is_drawn = true;
    buf_printf(&line, CLEAR_LINE "%-10s ", str_or(phase, ""));
    if (total > 0) {
        int percent = done < total ? (int)(done / (total / 100 + 1)) : 100;
        buf_printf(&line, "[%-*.*s] %3d%%  %s of %s", WIDTH, WIDTH * percent / 100, filled, percent,
                   quantity_human(done).text, quantity_human(total).text);
    }
    fputs(buf_text(&line), stderr);
}

void progress_clear(void)
{
    if (is_drawn)
        fputs(CLEAR_LINE, stderr);
    is_drawn = false;
}

static void draw(void *context, const struct json *progress)
{
    bool *has_told = context;
    const char *notice = json_get_string(progress, "notice");
    if (notice && !*has_told) {
        auto_buf struct buf line = {0};
        str_add_printable(&line, notice);
        progress_clear();
        fprintf(stderr, "%s\n", buf_text(&line));
        *has_told = true;
    }
    if (progress_has_terminal())
        progress_draw(interrupted ? "cancelling" : json_get_string(progress, "phase"),
                      json_get_int(progress, "doneBytes", 0),
                      json_get_int(progress, "totalBytes", 0));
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

    const struct control_request request = {.method = method,
                                            .params = params,
                                            .silence_ms = REMOTE_SILENCE_MS,
                                            .progress = draw,
                                            .context = &(bool){false},
                                            .descriptor = descriptor < 0 ? NULL : &descriptor,
                                            .cancel = &interrupted};
    int r = control_send(socket, &request, arena, ret_result, err);
    progress_clear();
    for (size_t i = 0; i < ARRAY_LEN(signals); i++)
        sigaction(signals[i], &before[i], NULL);
    return r < 0 && interrupted ? progress_check_interrupt(err) : r;
}

int progress_check_interrupt(struct err *err)
{
    return interrupted ? err_set(err, -ECANCELED, "cancelled") : 0;
}
