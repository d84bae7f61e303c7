#include "host/pause/readers.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/str.h"
#include "host/pause/pod_cgroup.h"

// The note is named after the pod and the volume, which both kinds of path hold.
static const char *note_for(struct arena *arena, const char *runtime_dir, const char *path)
{
    static const char *const parents[] = {"volumes/kubernetes.io~csi", "volume-subpaths"};
    const char *uid = pod_uid_in_path(arena, path);
    for (size_t i = 0; uid && i < ARRAY_LEN(parents); i++) {
        const char *before = arena_printf(arena, "/pods/%s/%s/", uid, parents[i]);
        const char *volume = strstr(path, before);
        if (!volume)
            continue;
        volume += strlen(before);
        return arena_printf(arena, "%s/reader-%s.%.*s", runtime_dir, uid, (int)strcspn(volume, "/"),
                            volume);
    }
    return NULL;
}

void reader_note(const char *runtime_dir, const char *path)
{
    auto_arena struct arena arena = {0};
    const char *note = note_for(&arena, runtime_dir, path);
    if (note)
        mknod(note, S_IFREG | 0600, 0);
}

void reader_forget(const char *runtime_dir, const char *path)
{
    auto_arena struct arena arena = {0};
    const char *note = note_for(&arena, runtime_dir, path);
    if (note)
        unlink(note);
}

bool reader_is_noted(const char *runtime_dir, const char *path)
{
    auto_arena struct arena arena = {0};
    const char *note = note_for(&arena, runtime_dir, path);
    return note && access(note, F_OK) == 0;
}
