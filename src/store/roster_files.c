#include "store/roster_files.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/str.h"

#define ROSTERS "pools"
#define EXTENSION ".json"

enum { LARGEST_ROSTER = 64 << 20 };

int roster_files_list(int store_fd, struct arena *arena, const char ***ret_names, struct err *err)
{
    const char **names = NULL;
    int r = dir_list(store_fd, ROSTERS, arena, &names, err);
    if (r < 0 && r != -ENOENT)
        return err_wrap(err, "list " ROSTERS);
    const char **end = *ret_names = arena_alloc(arena, (strv_length(names) + 1) * sizeof *end);
    for (; names && *names; names++)
        if (str_ends_with(*names, EXTENSION))
            *end++ = arena_strndup(arena, *names, strlen(*names) - strlen(EXTENSION));
    return 0;
}

int roster_file_read(int store_fd, const char *name, struct arena *arena, struct json **ret,
                     struct err *err)
{
    auto_buf struct buf text = {0};
    const char *path = str_join(arena, ROSTERS "/", name, EXTENSION, NULL);
    if (file_read(store_fd, path, LARGEST_ROSTER, &text, err) < 0)
        return err_code(err);
    return json_parse(arena, buf_text(&text), text.length, ret, err) < 0 ? err_wrap(err, "%s", path)
                                                                         : 0;
}

int roster_file_write(int store_fd, const char *name, const char *text, struct err *err)
{
    auto_free char *file = xprintf("%s" EXTENSION, name);
    if (mkdirat(store_fd, ROSTERS, 0700) < 0 && errno != EEXIST)
        return err_sys(err, "make directory " ROSTERS);
    auto_close int fd = dir_open(store_fd, ROSTERS, err);
    if (fd < 0 || dir_flush(store_fd, err) < 0)
        return err_code(err);
    if (text)
        return file_replace(fd, file, text, strlen(text), err);
    return unlinkat(fd, file, 0) < 0 && errno != ENOENT ? err_sys(err, "remove %s", file)
                                                        : dir_flush(fd, err);
}

const char *pool_store_path(struct arena *arena, const char *path, bool is_in_file)
{
    return str_join(arena, path, is_in_file ? "/" POOL_MOUNT_POINT : "", NULL);
}
