// Asking before a command destroys something.
#pragma once

#include "cli/command.h"

// clang-format off
#define CONFIRM_FLAG {"yes", 'y', NULL, "do not ask first"}
// clang-format on

// The format says, in whole sentences, what is about to happen. Returns EXIT_DONE to go on: --yes
// was given, or the person at the terminal agreed. Anything else has been reported, and is the
// command's exit status.
enum exit_status confirm(const struct invocation *invocation, const char *format, ...) PRINTF(2, 3);
