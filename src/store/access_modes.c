#include "store/access_modes.h"

#include "base/str.h"

// In the order of their bits.
static const char *const known_names[] = {"ReadWriteOnce", "ReadWriteOncePod", "ReadWriteMany",
                                          "ReadOnlyMany"};

unsigned access_modes_parse(const char *const *names)
{
    unsigned modes = 0;
    for (size_t bit = 0; names && bit < ARRAY_LEN(known_names); bit++)
        if (strv_contains(names, known_names[bit]))
            modes |= 1U << bit;
    return modes == READ_WRITE_ONCE ? 0 : modes;
}

const char *const *access_modes_names(struct arena *arena, unsigned modes)
{
    const char **names = arena_alloc(arena, (ARRAY_LEN(known_names) + 1) * sizeof *names);
    size_t count = 0;
    for (size_t bit = 0; bit < ARRAY_LEN(known_names); bit++)
        if ((modes ? modes : READ_WRITE_ONCE) & 1U << bit)
            names[count++] = known_names[bit];
    return names;
}

// Those who ask for a shared device, as for a virtual machine's live migration, need two nodes.
int access_modes_check(unsigned modes, bool block, struct err *err)
{
    if (block && modes & READ_WRITE_MANY)
        return err_set(err, -EINVAL,
                       "access mode ReadWriteMany is not supported for raw block, since a volume "
                       "lives on one node; use ReadWriteOnce, or volumeMode Filesystem");
    return 0;
}
