// Turning discard off on a loop device, and giving it back to the device's next user. The setting
// outlives the attachment, and a device may detach itself while no Orlop runs, so each is noted in
// a folder that lasts until the next boot. These block. `name` is as in "loop7".
#pragma once

#include "base/err.h"

// For the whole process, while no other thread uses loop devices. With NULL, nothing is noted.
void loop_discard_keep_notes(const char *folder);
// For a device that is open and serves one of Orlop's images.
void loop_discard_note(const char *name);
// Likewise. Fails only for a shortage that may pass.
int loop_discard_turn_off(const char *name, struct err *err);
// Gives each noted device that is free the kernel's default settings again.
void loop_discard_restore(void);
