#include "config/machine.h"

#include "base/file.h"
#include "base/str.h"

static const char *read_id(struct arena *arena, const char *path)
{
    auto_buf struct buf text = {0};
    struct err ignored;
    if (file_read(AT_FDCWD, path, 256, &text, &ignored) < 0 || text.length == 0)
        return NULL;
    return str_or(arena_strndup(arena, text.data, strcspn(text.data, " \n")), NULL);
}

struct machine_ids config_machine_ids(struct arena *arena)
{
    return (struct machine_ids){.boot = read_id(arena, "/proc/sys/kernel/random/boot_id"),
                                .machine = read_id(arena, "/etc/machine-id")};
}
