#include "restic/target/remote.h"

#include <inttypes.h>
#include <unistd.h>

#include "base/backoff.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/str.h"
#include "restic/target/pace.h"

// A target that has never answered is given up soon, since somebody may be waiting.
enum { FIRST_PATIENCE_MS = 2000, PATIENCE_MS = 2 * 60 * 1000 };
enum { FIRST_RETRY_MS = 250, LONGEST_RETRY_MS = 15 * 1000, MOST_LESSONS = 2 };
enum { MOST_CA_BYTES = 2 * 1024 * 1024 };

static int load_authorities(struct remote *remote, const char *path, struct err *err)
{
    if (!path)
        path = access("/etc/ssl/certs/ca-certificates.crt", F_OK) == 0
                   ? "/etc/ssl/certs/ca-certificates.crt"
                   : "/etc/pki/tls/certs/ca-bundle.crt";
    auto_buf struct buf pem = {0};
    remote->client.credentials = credentials_new();
    if (file_read(AT_FDCWD, path, MOST_CA_BYTES, &pem, err) < 0 ||
        credentials_set_authorities(remote->client.credentials, buf_text(&pem), err) < 0)
        return err_set(err, -EINVAL,
                       "CA file %.100s: %.300s; name another with caFile or --ca-file", path,
                       err->msg);
    return 0;
}

static int choose_proxy(struct remote *remote, struct arena *arena, const char *text,
                        struct err *err)
{
    struct http1_client *client = &remote->client;
    if (!text && !url_is_loopback(&client->server) &&
        !url_is_listed(&client->server, str_or(getenv("NO_PROXY"), getenv("no_proxy"))))
        text = str_or(getenv("HTTPS_PROXY"), getenv("https_proxy"));
    if (str_empty(text))
        return 0;
    // The error does not quote the address, which may hold a password.
    if (!url_parse(arena, strstr(text, "://") ? text : str_join(arena, "http://", text, NULL),
                   &client->proxy) ||
        client->proxy.uses_tls)
        return err_set(err, -EINVAL, "the proxy's address must be http://HOST:PORT");
    const char *user = json_get_string(remote->credentials, "PROXY_USERNAME");
    if (user)
        client->proxy.login = str_join(
            arena, user, ":", json_get_string(remote->credentials, "PROXY_PASSWORD"), NULL);
    return 0;
}

int remote_open(struct remote *remote, struct arena *arena, const char *url,
                const struct target_options *options, struct err *err)
{
    struct http1_client *client = &remote->client;
    remote->credentials = options->credentials;
    client->check = pace_check;
    client->count = pace_count;
    if (!url_parse(arena, url, &client->server) || client->server.login)
        return err_set(err, -EINVAL,
                       "the repository must be rest:https://HOST/PATH or "
                       "s3:https://HOST/BUCKET/PREFIX, with no login and no query in it");
    if (!client->server.uses_tls && !url_is_loopback(&client->server))
        return err_set(err, -EINVAL,
                       "%.200s would get the credentials unencrypted; use https://, with caFile or "
                       "--ca-file for a CA of your own",
                       url);
    if (!client->server.uses_tls)
        return 0;
    int r = choose_proxy(remote, arena, options->proxy, err);
    if (r == 0 && (r = load_authorities(remote, options->ca_file, err)) < 0)
        remote_close(&remote->target);
    return r;
}

void remote_close(struct target *target)
{
    struct http1_client *client = &((struct remote *)target)->client;
    http1_disconnect(client);
    credentials_unref(client->credentials);
}

char *xml_text(struct arena *arena, const char *document, const char *name)
{
    static const char entities[][7] = {"&amp;",  "&lt;",  "&gt;", "&quot;",
                                       "&apos;", "&#34;", "&#39;"};
    const char *tag = str_join(arena, "<", name, ">", NULL);
    const char *in = str_after(strstr(document, tag), tag), *after;
    if (!in)
        return NULL;
    char *text = arena_alloc(arena, strcspn(in, "<") + 1);
    for (char *out = text; *in && *in != '<'; out++, in = after) {
        *out = *in;
        after = in + 1;
        for (size_t i = 0; *in == '&' && i < ARRAY_LEN(entities); i++)
            if (str_after(in, entities[i])) {
                *out = "&<>\"'\"'"[i];
                after = str_after(in, entities[i]);
            }
    }
    return text;
}

static void note_clock(struct remote *remote, const char *date)
{
    struct tm fields = {0};
    int64_t ns;
    if (strptime(date, "%a, %d %b %Y %H:%M:%S GMT", &fields) &&
        !__builtin_mul_overflow(timegm(&fields), NS_PER_SECOND, &ns) && ns >= 0)
        remote->target.clock_lead_ns = ns - clock_wall_ns();
}

// -EAGAIN for a refusal that may pass. Of the answer only S3's code is quoted, since the rest may
// repeat the credentials.
static int explain_status(const struct http1_response *response, struct err *err)
{
    auto_arena struct arena arena = {0};
    const char *code = str_or(xml_text(&arena, response->text, "Code"), "");
    int status = response->status, r = -EIO;
    const char *remedy = "see the server's log";
    if (status == 404) {
        r = -ENOENT;
        remedy = "check the address";
    } else if (status == 507 || status == 413 || strstr(code, "Quota")) {
        r = -ENOSPC;
        remedy = "the target is full: give it more room, and run `orlop backup prune`";
    } else if (status == 401 || status == 403) {
        r = -EACCES;
        remedy = str_eq(code, "RequestTimeTooSkewed")
                     ? "set this machine's clock"
                     : "check the credentials file, and what the server allows that user";
    } else if (status == 412) {
        r = -EEXIST;
        remedy = "there is a repository already";
    } else if (status == 416) {
        r = -EBADMSG;
        remedy = "the file is cut short";
    } else if (status / 100 == 3) {
        remedy =
            "Orlop follows no redirect: give the server's own address, or the bucket's region's";
    } else if (status == 408 || status == 429 || (status >= 500 && status != 501) ||
               str_eq(code, "RequestTimeout") || str_eq(code, "ConditionalRequestConflict")) {
        r = -EAGAIN;
    }
    return err_set(err, r, "the server answered %d%s%.40s; %s", status, *code ? " " : "", code,
                   remedy);
}

static int explain_connection(struct err *err)
{
    int code = err_code(err);
    if (code == -EKEYEXPIRED || code == -EKEYREJECTED)
        return err_set(err, code, "%.380s; %s", err->msg,
                       code == -EKEYEXPIRED
                           ? "check this machine's clock, or else renew the certificate"
                           : "check the address, or give its CA with caFile or --ca-file");
    if (code == -ECANCELED || code == -ETIME || code == -EFBIG || code == -ENOLINK ||
        code == -EPROTO)
        return code;
    return err_set(err, -EAGAIN, "%.400s; check the link and the server", err->msg);
}

static int attempt(struct remote *remote, struct remote_call *call, struct err *err)
{
    auto_buf struct buf target = {0};
    auto_buf struct buf headers = {0};
    remote->prepare(remote, call, &target, &headers);
    buf_add_text(&headers, str_or(call->header, ""));
    const struct http1_request request = {call->method, target.data, headers.data,
                                          call->body,   call->out,   call->most_bytes};
    pace.requests++;
    if (http1_call(&remote->client, &request, &call->response, err) < 0) {
        call->response.status = 0;
        return explain_connection(err);
    }
    note_clock(remote, call->response.date);
    return call->response.status / 100 == 2 ? 0 : explain_status(&call->response, err);
}

int remote_send(struct remote *remote, struct remote_call *call, struct err *err)
{
    int64_t out_size = call->out ? spool_size(call->out) : 0, give_up_ms = 0;
    unsigned failures = 0, lessons = 0;
    int r;
    while ((r = attempt(remote, call, err)) < 0) {
        if (call->out)
            spool_truncate(call->out, out_size);
        if (remote->learn && remote->learn(remote, &call->response) && lessons++ < MOST_LESSONS)
            continue;
        if (!give_up_ms)
            give_up_ms =
                clock_steady_ms() + (remote->target.has_answered ? PATIENCE_MS : FIRST_PATIENCE_MS);
        if (r != -EAGAIN || clock_steady_ms() >= give_up_ms)
            break;
        int64_t ms = (int64_t)backoff_next_ms(&failures, FIRST_RETRY_MS, LONGEST_RETRY_MS);
        if ((r = pace_sleep(ms, err)) < 0)
            break;
    }
    remote->target.has_answered |= r == 0;
    if (r == 0 || r == -ECANCELED || r == -ETIME)
        return r;
    err->code = r == -EAGAIN ? -EHOSTUNREACH : r;
    return err_wrap(err, "%s %.150s%.24s", call->method, remote->target.address, call->path);
}

int remote_send_for(struct remote *remote, const struct file_name *name, struct remote_call *call,
                    struct err *err)
{
    auto_free char *path = xprintf("/%s", target_path_of(name, remote->has_subdirectories).text);
    call->path = path;
    int r = remote_send(remote, call, err);
    call->path = NULL;
    return r;
}

int remote_refuse_listing(const struct remote *remote, struct err *err)
{
    return err_set(err, -EPROTO, "%.200s gave a malformed list of files; check the address",
                   remote->target.address);
}

int remote_get(struct target *target, const struct file_name *name, int64_t offset, int64_t size,
               struct spool *out, struct err *err)
{
    auto_free char *range =
        xprintf("Range: bytes=%" PRId64 "-%" PRId64 "\r\n", offset, offset + size - 1);
    struct remote_call call = {
        .method = "GET", .header = offset < 0 ? NULL : range, .out = out, .most_bytes = size};
    int64_t before = spool_size(out);
    int r = remote_send_for((struct remote *)target, name, &call, err);
    if (r == -EFBIG && offset >= 0)
        return err_set(err, -EPROTO, "%.200s does not serve parts of files (HTTP's Range)",
                       target->address);
    if (r == 0 && offset >= 0 && spool_size(out) - before != size)
        return err_set(err, -EBADMSG, "%s is cut short", target_path_of(name, true).text);
    return r;
}

int64_t remote_size(struct target *target, const struct file_name *name, struct err *err)
{
    struct remote_call call = {.method = "HEAD"};
    if (remote_send_for((struct remote *)target, name, &call, err) < 0)
        return err_code(err);
    int64_t size = call.response.content_length;
    return size < 0 ? remote_refuse_listing((struct remote *)target, err) : size;
}

int remote_remove(struct target *target, const struct file_name *name, struct err *err)
{
    int r = remote_send_for((struct remote *)target, name,
                            &(struct remote_call){.method = "DELETE"}, err);
    return r == -ENOENT ? 0 : r;
}
