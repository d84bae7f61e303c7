// Which pods cannot write to a volume, and so need no pause. A read-only mount does not prove that:
// a container runtime makes its own mount writable, unless the kubelet asks it for a read-only one.
// So the mounts for which the kubelet does ask are noted in the runtime directory. A pod without a
// note counts as a writer, so none of these can fail. They block.
#pragma once

#include <stdbool.h>

// `path` is where the kubelet has the volume mounted for a pod. Any other path is ignored.
void reader_note(const char *runtime_dir, const char *path);
void reader_forget(const char *runtime_dir, const char *path);
// `path` may also be the kubelet's mount of a subPath of that volume.
bool reader_is_noted(const char *runtime_dir, const char *path);
