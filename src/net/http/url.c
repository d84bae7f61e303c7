#include "net/http/url.h"

#include <ctype.h>
#include <strings.h>

#include "base/str.h"
#include "net/tls/certificate.h"

// NULL if an escape is malformed, or stands for a NUL.
static char *unescape(struct arena *arena, const char *text, size_t length)
{
    char *plain = arena_strndup(arena, text, length), *out = plain;
    for (const char *in = plain; *in; in++) {
        if (*in != '%') {
            *out++ = *in;
            continue;
        }
        if (!isxdigit((unsigned char)in[1]) || !isxdigit((unsigned char)in[2]))
            return NULL;
        char byte = (char)strtol((char[]){in[1], in[2], 0}, NULL, 16);
        if (!byte)
            return NULL;
        *out++ = byte;
        in += 2;
    }
    *out = '\0';
    return plain;
}

static bool split_authority(struct arena *arena, struct url *url)
{
    const char *text = url->authority;
    bool is_v6 = *text == '[';
    size_t length = strspn(text + is_v6, is_v6 ? "0123456789abcdefABCDEF:."
                                               : "0123456789abcdefghijklmnopqrstuvwxyz"
                                                 "ABCDEFGHIJKLMNOPQRSTUVWXYZ.-_");
    url->host = arena_strndup(arena, text + is_v6, length);
    const char *rest = str_after(text + is_v6 + length, is_v6 ? "]" : "");
    url->port = str_empty(rest) ? url->uses_tls ? "443" : "80" : str_after(rest, ":");
    return length && rest && !str_empty(url->port) && !url->port[strspn(url->port, "0123456789")];
}

bool url_parse(struct arena *arena, const char *text, struct url *ret)
{
    *ret = (struct url){.uses_tls = str_after(text, "https://") != NULL};
    const char *rest = str_after(text, ret->uses_tls ? "https://" : "http://");
    if (!rest || strpbrk(rest, "?#"))
        return false;
    const char *path = rest + strcspn(rest, "/"), *at = memrchr(rest, '@', (size_t)(path - rest));
    if (at && !(ret->login = unescape(arena, rest, (size_t)(at - rest))))
        return false;
    rest = at ? at + 1 : rest;
    ret->authority = arena_strndup(arena, rest, (size_t)(path - rest));
    size_t length = strlen(path);
    while (length && path[length - 1] == '/')
        length--;
    ret->path = unescape(arena, path, length);
    return ret->path && split_authority(arena, ret);
}

void url_add_escaped(struct buf *out, const char *text, const char *kept)
{
    for (; *text; text++) {
        unsigned char c = (unsigned char)*text;
        buf_printf(out, isalnum(c) || strchr("-._~", c) || strchr(kept, c) ? "%c" : "%%%02X", c);
    }
}

bool url_is_loopback(const struct url *url)
{
    unsigned char address[16];
    return str_eq(url->host, "localhost") || str_eq(url->host, "::1") ||
           (ip_address_parse(url->host, address) == 4 && *address == 127);
}

bool url_is_listed(const struct url *url, const char *list)
{
    auto_free char *copy = xstrdup(str_or(list, ""));
    size_t host_length = strlen(url->host);
    for (char *rest = copy, *name; (name = strsep(&rest, ", "));) {
        if (str_eq(name, "*") || str_eq(name, url->authority))
            return true;
        name += strspn(name, "*.");
        size_t length = strlen(name);
        if (length && length <= host_length &&
            strcasecmp(url->host + host_length - length, name) == 0 &&
            (length == host_length || url->host[host_length - length - 1] == '.'))
            return true;
    }
    return false;
}
