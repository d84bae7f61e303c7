// Long requests to the daemon: a progress bar on a terminal, and Ctrl-C that cancels.
#pragma once

#include "codec/json.h"

// `descriptor` is passed to the daemon unless it is negative. SIGINT, SIGTERM and SIGHUP ask the
// daemon to cancel, which gives -ECANCELED unless the work was done by then. The same signal again
// ends the command at once.
int progress_call(const char *socket, const char *method, const struct json *params, int descriptor,
                  struct arena *arena, struct json **ret_result, struct err *err);
// -ECANCELED if such a signal has come during any call; else 0.
int progress_check_interrupt(struct err *err);

// For work that a command does itself. The bar is on standard error, and has no length if `total`
// is 0.
bool progress_has_terminal(void);
void progress_draw(const char *phase, int64_t done, int64_t total);
void progress_clear(void);
