// restic's REST server, in version 2 of its protocol.
#include "base/str.h"
#include "codec/json_cursor.h"
#include "restic/target/remote.h"

enum { MOST_LISTING_BYTES = 400 * 1000 * 1000 };

static void prepare(struct remote *remote, const struct remote_call *call, struct buf *target,
                    struct buf *headers)
{
    url_add_escaped(target, remote->client.server.path, "/");
    buf_printf(target, call->query ? "%s?%s" : "%s", call->path, call->query);
    buf_add_text(headers, "Accept: application/vnd.x.restic.rest.v2\r\n");
    const char *user = json_get_string(remote->credentials, "RESTIC_REST_USERNAME");
    const char *password = json_get_string(remote->credentials, "RESTIC_REST_PASSWORD");
    auto_free char *login = xprintf("%s:%s", str_or(user, ""), str_or(password, ""));
    if (user)
        http1_add_basic_login(headers, "Authorization", login);
}

static int rest_create(struct target *target, struct err *err)
{
    struct remote_call call = {"POST", "/", "create=true", .body.spool = &(struct spool){0}};
    return remote_send((struct remote *)target, &call, err);
}

// The server refuses a file that it has. That happens when its answer to an upload was lost.
static int rest_put(struct target *target, const struct file_name *name, struct span bytes,
                    struct err *err)
{
    struct remote_call call = {.method = "POST", .body = bytes};
    struct err ignored;
    int r = remote_send_for((struct remote *)target, name, &call, err);
    if (r != -EACCES || remote_size(target, name, &ignored) != bytes.size)
        return r;
    return name->type == FILE_CONFIG
               ? err_set(err, -EEXIST, "%.300s has a repository already", target->address)
               : 0;
}

static int rest_list(struct target *target, enum file_type type, struct spool *out, struct err *err)
{
    auto_spool struct spool text = {0};
    auto_free char *path = xprintf("/%s/", target_directory_of(type));
    struct remote_call call = {"GET", path, .out = &text, .most_bytes = MOST_LISTING_BYTES};
    if (remote_send((struct remote *)target, &call, err) < 0)
        return err_code(err);
    // Older servers write an empty list as null.
    if (spool_size(&text) == 4 && memcmp(spool_view(&text, 0, 4), "null", 4) == 0)
        return 0;
    struct span files = spool_from(&text, 0);
    int r;
    while ((r = json_cursor_next(&files)) > 0) {
        auto_arena struct arena arena = {0};
        struct json *file;
        if ((r = json_cursor_object(&files, NULL, &arena, &file, NULL)) < 0)
            break;
        if (target_add_listed(out, json_get_string(file, "name"), json_get_int(file, "size", 0),
                              err) < 0)
            return err_code(err);
    }
    return r < 0 ? remote_refuse_listing((struct remote *)target, err) : 0;
}

int rest_target_open(struct arena *arena, const char *location,
                     const struct target_options *options, struct target **ret, struct err *err)
{
    static const struct target_type type = {rest_create,   rest_put,  remote_get, remote_size,
                                            remote_remove, rest_list, NULL,       remote_close};
    struct remote *remote = ARENA_NEW(arena, struct remote);
    *remote = (struct remote){.target.type = &type, .prepare = prepare};
    *ret = &remote->target;
    return remote_open(remote, arena, location, options, err);
}
