#include "kube/client/kubeconfig.h"

#include <ctype.h>
#include <stdarg.h>
#include <strings.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/str.h"
#include "codec/base64.h"
#include "codec/yaml.h"
#include "net/tls/certificate.h"

enum { HOST_MAX_LENGTH = 253 };

struct loader {
    struct kubeconfig *config;
    struct arena scratch; // the document and the secrets in it
    struct err *err;
};

// A credential that is given inline or in a file.
struct source {
    const struct json *member; // NULL if it is not given
    const char *text;
};

// Formats an error about `key`, with the line number of `place`.
PRINTF(4, 5)
static void report(struct loader *loader, const struct json *place, const char *key,
                   const char *format, ...)
{
    va_list args;
    va_start(args, format);
    const char *problem = arena_vprintf(&loader->scratch, format, args);
    va_end(args);
    err_format(loader->err, -EINVAL, "%s:%u: %s: %s", loader->config->path,
               place->line ? place->line : 1, key, problem);
}
#define refuse_missing(loader, parent, key, ...) (report(loader, parent, key, __VA_ARGS__), -EINVAL)
#define refuse(loader, member, ...) refuse_missing(loader, member, (member)->key, __VA_ARGS__)

// kubectl writes null, "" and empty collections for what is not set.
static const struct json *setting(const struct json *parent, const char *key)
{
    const struct json *member = json_member(parent, key);
    return member && member->length ? member : NULL;
}

static int get_text(struct loader *loader, const struct json *parent, const char *key,
                    const struct json **ret)
{
    *ret = setting(parent, key);
    if (*ret && ((*ret)->type != JSON_STRING || strlen((*ret)->text) != (*ret)->length))
        return refuse(loader, *ret, "must be a string");
    return 0;
}

// Finds the `kind` mapping of the entry of the list "KINDs" that `name` refers to.
static int find_named(struct loader *loader, const struct json *root, const char *kind,
                      const struct json *name, const struct json **ret)
{
    const char *list_key = arena_printf(&loader->scratch, "%ss", kind);
    const struct json *list = setting(root, list_key);
    if (list && list->type != JSON_ARRAY)
        return refuse(loader, list, "must be a list");
    JSON_FOREACH (entry, list) {
        if (!str_eq(json_get_string(entry, "name"), name->text))
            continue;
        *ret = json_member(entry, kind);
        if (!json_is(*ret, JSON_OBJECT))
            return refuse_missing(loader, *ret ? *ret : entry, kind, "must be a mapping");
        return 0;
    }
    return refuse(loader, name, "no entry of %s is named \"%s\"", list_key, name->text);
}

static int read_named_file(struct loader *loader, const struct json *member, size_t limit,
                           struct buf *out)
{
    const char *path = member->text, *own = loader->config->path, *slash = strrchr(own, '/');
    if (path[0] != '/' && slash)
        path = arena_printf(&loader->scratch, "%.*s/%s", (int)(slash - own), own, path);
    struct stat status;
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return refuse(loader, member, "%s is not a regular file", path);
    if (file_read(AT_FDCWD, path, limit, out, loader->err) < 0)
        return refuse(loader, member, "%s", loader->err->msg);
    return 0;
}

// Reads "KEY-data", or else the file that KEY names.
static int read_source(struct loader *loader, const struct json *parent, const char *key,
                       struct source *ret)
{
    *ret = (struct source){0};
    const struct json *data, *file;
    if (get_text(loader, parent, arena_printf(&loader->scratch, "%s-data", key), &data) < 0 ||
        get_text(loader, parent, key, &file) < 0)
        return -EINVAL;
    auto_buf struct buf pem = {0};
    if (data && !base64_decode(data->text, data->length, &pem))
        return refuse(loader, data, "is not base64; encode the whole PEM file with `base64 -w0`");
    if (!data && file && strstr(file->text, "-----BEGIN"))
        return refuse(loader, file, "must name a file; %s-data takes the content, in base64", key);
    if (!data && file && read_named_file(loader, file, KUBECONFIG_MAX_CREDENTIAL_BYTES, &pem) < 0)
        return -EINVAL;
    *ret = (struct source){data ? data : file, arena_strdup(&loader->scratch, buf_text(&pem))};
    return 0;
}

static bool is_host(const char *host)
{
    unsigned char address[16];
    size_t length = 0;
    while (isalnum((unsigned char)host[length]) || (host[length] && strchr("-._", host[length])))
        length++;
    return ip_address_parse(host, address) ||
           (length > 0 && length <= HOST_MAX_LENGTH && !host[length]);
}

static bool is_visible_ascii(const char *text)
{
    while (*text > ' ' && *text < 0x7f)
        text++;
    return !*text;
}

int kubeconfig_set_server(struct kubeconfig *config, const char *url, struct err *err)
{
    static const char scheme[] = "https://";
    struct arena *arena = &config->arena;
    if (strncasecmp(url, scheme, strlen(scheme)) != 0)
        return err_set(err, -EINVAL, "must start with %s", scheme);
    if (strpbrk(url, "@?#") || !is_visible_ascii(url))
        return err_set(err, -EINVAL, "must be https://HOST[:PORT][/PATH], and nothing more");

    const char *rest = url + strlen(scheme);
    config->server = arena_strdup(arena, url);
    config->authority = arena_strndup(arena, rest, strcspn(rest, "/"));
    rest += strlen(config->authority);
    config->path_prefix = arena_strndup(arena, rest, strlen(rest) - str_ends_with(rest, "/"));

    bool bracketed = config->authority[0] == '[';
    const char *host = config->authority + bracketed;
    const char *port = host + strcspn(host, bracketed ? "]" : ":");
    config->target.host = arena_strndup(arena, host, (size_t)(port - host));
    if (!is_host(config->target.host) || (bracketed && *port++ != ']'))
        return err_set(err, -EINVAL, "has no valid host; an IPv6 address goes in brackets");
    port = *port ? str_after(port, ":") : "443";
    if (!port || port[strspn(port, "0123456789")] || strlen(port) > 5 || atoi(port) < 1 ||
        atoi(port) > 65535)
        return err_set(err, -EINVAL, "the port must be a number from 1 to 65535");
    config->target.port = port;
    return 0;
}

static int read_cluster(struct loader *loader, const struct json *cluster)
{
    struct kubeconfig *config = loader->config;
    const struct json *server, *name, *member;
    if (json_get_bool(cluster, "insecure-skip-tls-verify"))
        return refuse(loader, json_member(cluster, "insecure-skip-tls-verify"),
                      "is not supported; set certificate-authority instead");
    if ((member = setting(cluster, "proxy-url")))
        return refuse(loader, member, "is not supported; Orlop connects to the server directly");
    if (get_text(loader, cluster, "server", &server) < 0 ||
        get_text(loader, cluster, "tls-server-name", &name) < 0)
        return -EINVAL;
    if (!server)
        return refuse_missing(loader, cluster, "server", "is missing from the cluster");
    if (kubeconfig_set_server(config, server->text, loader->err) < 0)
        return refuse(loader, server, "%s", loader->err->msg);
    if (name && !is_host(name->text))
        return refuse(loader, name, "must be a DNS name or an IP address");
    config->tls_server_name = name ? arena_strdup(&config->arena, name->text) : NULL;
    config->target.server_name = str_or(config->tls_server_name, config->target.host);
    config->disable_compression = json_get_bool(cluster, "disable-compression");

    struct source authority;
    if (read_source(loader, cluster, "certificate-authority", &authority) < 0)
        return -EINVAL;
    if (!authority.member)
        return refuse_missing(loader, cluster, "certificate-authority",
                              "is missing from the cluster; set it or certificate-authority-data");
    if (credentials_set_authorities(config->target.credentials, authority.text, loader->err) < 0)
        return refuse(loader, authority.member, "%s", loader->err->msg);
    config->ca_pem = arena_strdup(&config->arena, authority.text);
    return 0;
}

static int read_client_certificate(struct loader *loader, const struct json *user)
{
    struct credentials *credentials = loader->config->target.credentials;
    struct source chain, key;
    if (read_source(loader, user, "client-certificate", &chain) < 0 ||
        read_source(loader, user, "client-key", &key) < 0)
        return -EINVAL;
    if (!chain.member && !key.member)
        return 0;
    if (!key.member)
        return refuse(loader, chain.member, "needs client-key or client-key-data beside it");
    if (!chain.member)
        return refuse(loader, key.member,
                      "needs client-certificate or client-certificate-data beside it");
    if (credentials_set_chain(credentials, chain.text, loader->err) < 0)
        return refuse(loader, chain.member, "%s", loader->err->msg);
    if (credentials_set_key(credentials, key.text, loader->err) < 0)
        return refuse(loader, key.member, "%s", loader->err->msg);
    return 0;
}

static int read_token(struct loader *loader, const struct json *user)
{
    const struct json *given, *file;
    if (get_text(loader, user, "token", &given) < 0 ||
        get_text(loader, user, "tokenFile", &file) < 0)
        return -EINVAL;
    auto_buf struct buf text = {0};
    if (file && read_named_file(loader, file, KUBECONFIG_MAX_TOKEN_BYTES, &text) < 0)
        return -EINVAL;
    if (!file && !given)
        return 0;

    const char *token = file ? buf_text(&text) : given->text;
    const char *after_mark = str_after(token, "\xef\xbb\xbf");
    token = after_mark ? after_mark : token;
    token += strspn(token, " \t\r\n");
    size_t length = strlen(token);
    while (length && isspace((unsigned char)token[length - 1]))
        length--;
    token = arena_strndup(&loader->scratch, token, length);
    if (!length || length > KUBECONFIG_MAX_TOKEN_BYTES || !is_visible_ascii(token))
        return refuse(loader, file ? file : given,
                      "a token must be one word of ASCII, of 1 to %d bytes",
                      KUBECONFIG_MAX_TOKEN_BYTES);
    loader->config->authorization = arena_printf(&loader->config->arena, "Bearer %s", token);
    return 0;
}

static int read_user(struct loader *loader, const struct json *user)
{
    static const char *const unsupported[] = {
        "exec", "auth-provider", "username",  "password",
        "as",   "as-uid",        "as-groups", "as-user-extra"};
    for (size_t i = 0; i < ARRAY_LEN(unsupported); i++) {
        const struct json *member = setting(user, unsupported[i]);
        if (member)
            return refuse(loader, member,
                          "is not supported; give the user a client certificate or a token alone");
    }
    if (read_client_certificate(loader, user) < 0 || read_token(loader, user) < 0)
        return -EINVAL;
    if (!loader->config->authorization &&
        !credentials_client_certificate_count(loader->config->target.credentials))
        return refuse(loader, user,
                      "has no credentials; set client-certificate and client-key, token or "
                      "tokenFile");
    return 0;
}

// Follows the member `kind` of the context to its entry in the list of that kind.
static int follow(struct loader *loader, const struct json *root, const struct json *context,
                  const char *kind, const struct json **ret)
{
    const struct json *name;
    if (get_text(loader, context, kind, &name) < 0)
        return -EINVAL;
    if (!name)
        return refuse_missing(loader, context, kind, "is missing from the context");
    return find_named(loader, root, kind, name, ret);
}

static int read_document(struct loader *loader, const struct json *root)
{
    const struct json *name, *context, *cluster, *user, *contexts = setting(root, "contexts");
    if (get_text(loader, root, "current-context", &name) < 0)
        return -EINVAL;
    if (!name && contexts && contexts->length == 1 &&
        get_text(loader, contexts->first, "name", &name) < 0)
        return -EINVAL;
    if (!name)
        return refuse_missing(loader, root, "current-context",
                              "is missing; set it to the name of one of the contexts");
    if (find_named(loader, root, "context", name, &context) < 0 ||
        follow(loader, root, context, "cluster", &cluster) < 0 ||
        read_cluster(loader, cluster) < 0 || follow(loader, root, context, "user", &user) < 0)
        return -EINVAL;
    return read_user(loader, user);
}

int kubeconfig_load(const char *path, struct kubeconfig *ret, struct err *err)
{
    *ret = (struct kubeconfig){0};
    struct stat status;
    if (stat(path, &status) < 0)
        return err_sys(err, "%s", path);
    if (!S_ISREG(status.st_mode))
        return err_set(err, -EINVAL, "%s: a kubeconfig must be a regular file", path);
    // Whoever writes it may have only just created it.
    if (status.st_size == 0)
        return err_set(err, -ENOENT, "%s is empty", path);

    ret->path = arena_strdup(&ret->arena, path);
    ret->target.credentials = credentials_new();
    struct loader loader = {.config = ret, .err = err};
    struct json *root;
    int r = yaml_read_mapping_file(&loader.scratch, path, &root, err);
    if (r >= 0)
        r = read_document(&loader, root);
    arena_free(&loader.scratch);
    if (r < 0)
        kubeconfig_free(ret);
    return r;
}

int kubeconfig_load_first(const char *const *paths, struct kubeconfig *ret, struct err *err)
{
    *ret = (struct kubeconfig){0};
    auto_buf struct buf tried = {0};
    for (; *paths; paths++) {
        int r = kubeconfig_load(*paths, ret, err);
        if (r != -ENOENT && r != -ENOTDIR)
            return r;
        buf_printf(&tried, "%s%s", tried.length ? ", " : "", *paths);
    }
    return err_set(err, -ENOENT, "no kubeconfig at %s", buf_text(&tried));
}

void kubeconfig_free(struct kubeconfig *config)
{
    credentials_unref(config->target.credentials);
    arena_free(&config->arena);
    *config = (struct kubeconfig){0};
}
