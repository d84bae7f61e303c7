#include "apply/own_files.h"

#include <sys/stat.h>

#include "base/str.h"
#include "codec/yaml.h"

static size_t weight(const struct json *value)
{
    size_t bytes = 8 + (value->text ? value->length : 0) + (value->key ? strlen(value->key) : 0);
    JSON_FOREACH (child, value)
        bytes += weight(child);
    return bytes;
}

void own_usage_add_text(struct own_usage *usage, size_t length, const struct json *documents,
                        const struct json *problems)
{
    size_t expanded = weight(documents);
    usage->bytes += problems->first ? YAML_MAX_BYTES / 16 : 0; // a refused tree stays in the arena
    usage->bytes += expanded > length ? expanded : length;
}

bool own_usage_is_exceeded(struct own_usage *usage)
{
    usage->full = usage->bytes > OWN_MAX_BYTES || usage->files > OWN_MAX_FILES ||
                  usage->objects > OWN_MAX_OBJECTS;
    return usage->full;
}

bool own_is_directory(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

// Skips backup files, notes and FIFOs. A dangling symbolic link is a problem instead, or --prune
// would delete the objects of the file that it stands for.
const char *own_entry_path(struct arena *arena, const char *directory, const char *name)
{
    const char *path =
        arena_printf(arena, "%s%s%s", directory, str_ends_with(directory, "/") ? "" : "/", name);
    bool named_so =
        str_ends_with(name, ".yaml") || str_ends_with(name, ".yml") || str_ends_with(name, ".json");
    struct stat status;
    bool wanted = *name != '.' && (stat(path, &status) < 0 || S_ISDIR(status.st_mode) ||
                                   (named_so && S_ISREG(status.st_mode)));
    return wanted ? path : NULL;
}
