// The addresses of HTTP servers. Pure.
#pragma once

#include <stdbool.h>

#include "base/arena.h"
#include "base/buf.h"

struct url {
    bool uses_tls;
    const char *login;       // "USER:PASSWORD", unescaped; NULL if there is none
    const char *authority;   // host and port, as they were written
    const char *host, *port; // an IPv6 address has no brackets
    const char *path;        // unescaped and with no final slash; "" for the root
};

// False unless it is http:// or https://, with no query and no fragment.
bool url_parse(struct arena *arena, const char *text, struct url *ret);
// Adds the text with %XX for all but the unreserved characters and those in `kept`.
void url_add_escaped(struct buf *out, const char *text, const char *kept);
bool url_is_loopback(const struct url *url);
// Whether the list, in the form of $NO_PROXY, has the host, a domain above it, or "*".
bool url_is_listed(const struct url *url, const char *list);
