// Turns discard off on a loop device, and on again for the device's next user. The setting outlives
// the attachment, and a device may detach itself while no Orlop runs, so each device gets a note:
// an empty file in a directory that lasts until the next boot. These block. `name` is as in
// "loop7".
#pragma once

#include "base/err.h"

// Sets the directory of the notes for the whole process; NULL keeps none. Call it while no other
// thread uses loop devices.
void loop_discard_keep_notes(const char *directory);
// Writes the note. The device must be open, and attached to one of Orlop's images.
void loop_discard_note(const char *name);
// Sets discard_max_bytes to 0 on such a device. Fails only for a lack of descriptors or memory; any
// other error is logged.
int loop_discard_turn_off(const char *name, struct err *err);
// Gives each noted device that is free the kernel's default settings again.
void loop_discard_restore(void);
