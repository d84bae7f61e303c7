// What a service of Type=notify owes systemd. Without systemd, these do nothing.
#pragma once

#include <stdbool.h>
#include <uv.h>

bool systemd_started_us(void);
// Whether standard error leads to the journal.
bool systemd_has_our_log(void);
// Sends one assignment, such as "READY=1".
void systemd_notify(const char *assignment);
// The line that `systemctl status` shows.
void systemd_notify_status(const char *text);
// If the unit has a watchdog, feeds it from the loop, which a stalled loop then fails to do.
void systemd_feed_watchdog(uv_timer_t *timer);
