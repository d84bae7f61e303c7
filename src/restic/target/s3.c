// S3 and what is compatible with it, with the bucket in the path and version 4 of AWS's signature.
#include <stdio.h>

#include "base/clock.h"
#include "base/str.h"
#include "restic/target/remote.h"

#define FIRST_REGION "us-east-1"
#define REGION_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_"

enum { MOST_PAGE_BYTES = 4 * 1024 * 1024, MOST_PAGES = 2 * TARGET_MOST_FILES / 100 };

struct s3 {
    struct remote remote;
    const char *bucket; // with the slash before it
    const char *prefix; // with the slash after it; may be ""
    char region[40];
};

static struct sha256_hex sign(const char *secret, const char *scope, const char *text)
{
    auto_free char *first_key = xprintf("AWS4%s", secret);
    struct digest key = hmac_sha256(first_key, strlen(first_key), scope, strcspn(scope, "/"));
    while ((scope = strchr(scope, '/'))) {
        scope++;
        key = hmac_sha256(&key, sizeof key, scope, strcspn(scope, "/"));
    }
    key = hmac_sha256(&key, sizeof key, text, strlen(text));
    return digest_hex(&key);
}

// The time is the server's, so a backup goes on while this machine's clock is wrong.
static void prepare(struct remote *remote, const struct remote_call *call, struct buf *target,
                    struct buf *headers)
{
    const struct s3 *s3 = (struct s3 *)remote;
    auto_arena struct arena arena = {0};
    url_add_escaped(target, call->is_for_bucket ? s3->bucket : remote->client.server.path, "/");
    buf_add_text(target, call->path);

    char date[20];
    struct tm utc;
    time_t now = (clock_wall_ns() + remote->target.clock_lead_ns) / NS_PER_SECOND;
    strftime(date, sizeof date, "%Y%m%dT%H%M%SZ", gmtime_r(&now, &utc));
    const struct digest body_id = call->body_id ? *call->body_id : digest_of_span(call->body);
    const struct sha256_hex body = digest_hex(&body_id);
    const char *token = str_or(json_get_string(remote->credentials, "AWS_SESSION_TOKEN"), NULL);
    const char *names = str_join(&arena, "host;x-amz-content-sha256;x-amz-date",
                                 token ? ";x-amz-security-token" : NULL, NULL);
    const char *lines = token ? "x-amz-content-sha256:%s%sx-amz-date:%s%sx-amz-security-token:%s%s"
                              : "x-amz-content-sha256:%s%sx-amz-date:%s%s";
    const char *request = arena_printf(
        &arena, "%s\n%s\n%s\nhost:%s\n%s\n%s\n%s", call->method, target->data,
        str_or(call->query, ""), remote->client.server.authority,
        arena_printf(&arena, lines, body.text, "\n", date, "\n", token, "\n"), names, body.text);
    const char *scope = arena_printf(&arena, "%.8s/%s/s3/aws4_request", date, s3->region);
    const char *text = arena_printf(&arena, "AWS4-HMAC-SHA256\n%s\n%s\n%s", date, scope,
                                    sha256_hex_of_text(request).text);
    buf_printf(headers, lines, body.text, "\r\n", date, "\r\n", token, "\r\n");
    buf_printf(
        headers,
        "Authorization: AWS4-HMAC-SHA256 Credential=%s/%s, SignedHeaders=%s, Signature=%s\r\n",
        json_get_string(remote->credentials, "AWS_ACCESS_KEY_ID"), scope, names,
        sign(json_get_string(remote->credentials, "AWS_SECRET_ACCESS_KEY"), scope, text).text);
    if (call->query)
        buf_printf(target, "?%s", call->query);
}

static bool set_region(struct s3 *s3, const char *region)
{
    if (str_empty(region) || region[strspn(region, REGION_CHARACTERS)] ||
        str_eq(region, s3->region))
        return false;
    snprintf(s3->region, sizeof s3->region, "%s", region);
    return true;
}

// A refusal tells the bucket's region and the server's time. That of a HEAD has no body to say
// whether the time was the reason.
static bool learn(struct remote *remote, const struct http1_response *response)
{
    auto_arena struct arena arena = {0};
    return (response->status != 404 &&
            set_region((struct s3 *)remote, str_or(response->bucket_region,
                                                   xml_text(&arena, response->text, "Region")))) ||
           (response->status == 403 &&
            (!*response->text || strstr(response->text, "RequestTimeTooSkewed")));
}

// The credentials may allow only objects, so the bucket is made only if it is known to be missing.
static int s3_create(struct target *target, struct err *err)
{
    struct s3 *s3 = (struct s3 *)target;
    struct remote_call call = {.method = "GET"};
    int r = remote_send_for(&s3->remote, &(struct file_name){.type = FILE_CONFIG}, &call, err);
    if (r != -ENOENT || !strstr(call.response.text, "NoSuchBucket"))
        return r == -ENOENT ? 0 : r;
    auto_spool struct spool body = {0};
    auto_free char *location = xprintf("<CreateBucketConfiguration><LocationConstraint>%s"
                                       "</LocationConstraint></CreateBucketConfiguration>",
                                       s3->region);
    spool_add_text(&body, str_eq(s3->region, FIRST_REGION) ? "" : location);
    call = (struct remote_call){"PUT", "", .is_for_bucket = true, .body = spool_from(&body, 0)};
    r = remote_send(&s3->remote, &call, err);
    return r < 0 && strstr(call.response.text, "BucketAlreadyOwnedByYou") ? 0 : r;
}

static int s3_put(struct target *target, const struct file_name *name, struct span bytes,
                  struct err *err)
{
    bool is_config = name->type == FILE_CONFIG;
    struct remote_call call = {.method = "PUT",
                               .header = is_config ? "If-None-Match: *\r\n" : NULL,
                               .body = bytes,
                               .body_id = is_config ? NULL : &name->id};
    int r = remote_send_for((struct remote *)target, name, &call, err);
    if (r == 0 || !is_config || call.response.status != 501)
        return r;
    // Not every server knows conditional writes.
    call.header = NULL;
    return remote_send_for((struct remote *)target, name, &call, err);
}

// A key that lies deeper belongs to another repository, whose prefix starts with this one's.
static int add_page(const char *prefix, enum file_type type, char *page, struct spool *out,
                    struct err *err)
{
    for (char *entry = page, *end; (entry = strstr(entry, "<Contents>")); entry = end + 1) {
        auto_arena struct arena arena = {0};
        if (!(end = strstr(entry, "</Contents>")))
            return -EPROTO;
        *end = '\0';
        const char *name = str_after(xml_text(&arena, entry, "Key"), prefix);
        const char *size = xml_text(&arena, entry, "Size");
        if (!name || !size)
            return -EPROTO;
        if (type == FILE_PACK)
            name =
                strlen(name) > 3 && name[2] == '/' && !strncmp(name, name + 3, 2) ? name + 3 : "";
        if (target_add_listed(out, name, strtoll(size, NULL, 10), err) < 0)
            return err_code(err);
    }
    return 0;
}

static int s3_list(struct target *target, enum file_type type, struct spool *out, struct err *err)
{
    struct s3 *s3 = (struct s3 *)target;
    auto_free char *prefix = xprintf("%s%s/", s3->prefix, target_directory_of(type));
    auto_buf struct buf query = {0};
    for (int pages = 0; pages < MOST_PAGES; pages++) {
        buf_add_text(&query, "list-type=2&prefix=");
        url_add_escaped(&query, prefix, "");
        auto_spool struct spool answer = {.memory_bytes = MOST_PAGE_BYTES};
        struct remote_call call = {
            "GET", "", query.data, true, .out = &answer, .most_bytes = MOST_PAGE_BYTES};
        if (remote_send(&s3->remote, &call, err) < 0)
            return err_code(err);
        auto_arena struct arena arena = {0};
        char *page = buf_reserve(&answer.tail, 0) - answer.tail.length;
        const char *token = xml_text(&arena, page, "NextContinuationToken");
        bool is_last = str_eq(xml_text(&arena, page, "IsTruncated"), "false");
        if (!strstr(page, "</ListBucketResult>") || (!is_last && str_empty(token)))
            break;
        int r = add_page(prefix, type, page, out, err);
        if (r == -EPROTO)
            break;
        if (r < 0 || is_last)
            return r;
        buf_free(&query);
        buf_add_text(&query, "continuation-token=");
        url_add_escaped(&query, token, "");
        buf_add_char(&query, '&');
    }
    return remote_refuse_listing(&s3->remote, err);
}

int s3_target_open(struct arena *arena, const char *location, const struct target_options *options,
                   struct target **ret, struct err *err)
{
    static const struct target_type type = {s3_create,     s3_put,  remote_get, remote_size,
                                            remote_remove, s3_list, NULL,       remote_close};
    const struct json *credentials = options->credentials;
    if (!json_get_string(credentials, "AWS_ACCESS_KEY_ID") ||
        !json_get_string(credentials, "AWS_SECRET_ACCESS_KEY"))
        return err_set(err, -EINVAL,
                       "S3 needs both AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY; put them into "
                       "the file that credentialsFile or --credentials-file names");
    struct s3 *s3 = ARENA_NEW(arena, struct s3);
    s3->remote = (struct remote){
        .target.type = &type, .has_subdirectories = true, .prepare = prepare, .learn = learn};
    set_region(s3, str_or(json_get_string(credentials, "AWS_DEFAULT_REGION"),
                          str_or(json_get_string(credentials, "AWS_REGION"), FIRST_REGION)));
    *ret = &s3->remote.target;
    const char *url =
        strstr(location, "://") ? location : str_join(arena, "https://", location, NULL);
    if (remote_open(&s3->remote, arena, url, options, err) < 0)
        return err_code(err);
    const char *path = s3->remote.client.server.path;
    if (!*path || strstr(path, "//")) {
        remote_close(*ret);
        return err_set(err, -EINVAL, "the repository must be s3:https://HOST/BUCKET/PREFIX");
    }
    size_t length = 1 + strcspn(path + 1, "/");
    s3->bucket = arena_strndup(arena, path, length);
    s3->prefix = path[length] ? str_join(arena, path + length + 1, "/", NULL) : "";
    return 0;
}
