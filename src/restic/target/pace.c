#include "restic/target/pace.h"

#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/param.h>

#include "base/clock.h"

enum { LOOK_EVERY_MS = 200, WIND_DOWN_MS = 10 * 1000, AFTER_SIGNAL_MS = 2000, BURST_MS = 100 };

struct pace pace;
static volatile sig_atomic_t was_signalled;
static int64_t wound_down_ms;

static void note_signal(int number)
{
    was_signalled = number;
}

void pace_catch_signals(void)
{
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP};
    const struct sigaction once = {.sa_handler = note_signal,
                                   .sa_flags = (int)SA_RESETHAND | SA_RESTART};
    struct sigaction before;
    // A signal that is ignored, as under nohup, stays ignored.
    for (size_t i = 0; i < ARRAY_LEN(signals); i++)
        if (sigaction(signals[i], NULL, &before) == 0 && before.sa_handler != SIG_IGN)
            sigaction(signals[i], &once, NULL);
}

void pace_begin_phase(const char *phase, int64_t total_bytes)
{
    pace.phase = phase;
    pace.done_bytes = 0;
    pace.total_bytes = total_bytes;
}

int pace_check(struct err *err)
{
    static int64_t looked_ms;
    int64_t now_ms = clock_uptime_ms();
    if (wound_down_ms)
        return now_ms < wound_down_ms ? 0 : err_set(err, -ECANCELED, "cancelled");
    if (was_signalled)
        return err_set(err, -ECANCELED, "cancelled");
    if (pace.deadline_ms && now_ms >= pace.deadline_ms)
        return err_set(err, -ETIME, "the time window has closed; the work goes on in the next");
    if (now_ms - looked_ms < LOOK_EVERY_MS)
        return 0;
    if (pace.watched_fd && poll(&(struct pollfd){pace.watched_fd, POLLRDHUP, 0}, 1, 0) > 0)
        return err_set(err, -ECANCELED, "the daemon has taken the volume back");
    looked_ms = now_ms;
    if (pace.draw)
        pace.draw();
    return 0;
}

int pace_sleep(int64_t ms, struct err *err)
{
    for (int64_t until_ms = clock_steady_ms() + ms; ms > 0; ms = until_ms - clock_steady_ms()) {
        if (pace_check(err) < 0)
            return err_code(err);
        poll(NULL, 0, (int)MIN(ms, LOOK_EVERY_MS));
    }
    return pace_check(err);
}

int pace_count(size_t sent_bytes, size_t received_bytes, struct err *err)
{
    static int64_t paid_until_us;
    pace.sent_bytes += (int64_t)sent_bytes;
    pace.received_bytes += (int64_t)received_bytes;
    if (!pace.bytes_per_second)
        return pace_check(err);
    int64_t now_ms = clock_steady_ms();
    paid_until_us = MAX(paid_until_us, (now_ms - BURST_MS) * 1000) +
                    (int64_t)(sent_bytes + received_bytes) * 1000000 / pace.bytes_per_second;
    return pace_sleep(paid_until_us / 1000 - now_ms, err);
}

void pace_wind_down(void)
{
    wound_down_ms = clock_uptime_ms() + (was_signalled ? AFTER_SIGNAL_MS : WIND_DOWN_MS);
}

void pace_resume(void)
{
    wound_down_ms = 0;
}
