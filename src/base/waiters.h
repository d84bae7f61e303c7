// Callbacks that wait for one event. Keep them in a zeroed struct list.
#pragma once

#include "base/list.h"

void waiters_add(struct list *waiters, void (*done)(void *context), void *context);
// Runs each once, oldest first. One that is added meanwhile waits for the next time.
void waiters_answer(struct list *waiters);
