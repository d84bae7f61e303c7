// A blocking HTTP/1.1 client for one server, which keeps its connection open between requests. It
// follows no redirect.
#pragma once

#include "base/spool.h"
#include "net/http/url.h"
#include "net/tls/blocking_socket.h"

struct http1_client {
    struct url server;
    struct url proxy;                // its host is NULL if there is none; for TLS only
    struct credentials *credentials; // for TLS
    blocking_check_fn *check;
    // Called for each piece that is sent or received. It may sleep, and its failure ends the call.
    int (*count)(size_t sent_bytes, size_t received_bytes, struct err *err);
    struct blocking_socket *socket; // NULL at first
};

struct http1_request {
    const char *method, *target;
    const char *headers; // lines that end in CRLF, without Host and Content-Length
    struct span body;    // its spool is NULL if there is none
    struct spool *out;   // the body of a 2xx is added to this; may be NULL
    int64_t most_bytes;  // -EFBIG for a body that is longer
};

struct http1_response {
    int status;
    int64_t content_length; // -1 if it was not stated
    char date[40], bucket_region[40];
    char text[1024]; // the start of the body, unless that went to `out`
};

// 0 if there is a whole response, of any status. After a failure `out` may have grown.
int http1_call(struct http1_client *client, const struct http1_request *request,
               struct http1_response *ret, struct err *err);
// A later call connects again.
void http1_disconnect(struct http1_client *client);
// Adds the header with this name for HTTP's basic authentication. `login` is "USER:PASSWORD".
void http1_add_basic_login(struct buf *headers, const char *name, const char *login);
