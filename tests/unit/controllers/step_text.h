// A step as one line, for comparing with a row. First comes what it does:
//
//     done
//     wake 200
//     PATCH PersistentVolume pvc-c1 {metadata:{finalizers:[]}}     or GET, POST, APPLY, DELETE
//     erase volume pvc-c1                                          or another store operation
//
// Then, each after " | " and only if the step has it: "delay 5000", "lease", "REASON: MESSAGE" for
// each event, "on failure REASON", and the operation that is not awaited.
#pragma once

#include "kube/reconcile/step.h"

// Fails the test for a PATCH or DELETE that would also hit an object that has changed since.
const char *step_text(struct arena *arena, const struct step *step);
bool step_text_matches(const char *text, const char *pattern);
