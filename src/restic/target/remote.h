// What the two targets on HTTP share: the connection, retries, errors, and the calls that differ
// only in their paths and headers.
#pragma once

#include "net/http/http1_client.h"
#include "restic/target/target.h"

struct remote_call {
    const char *method;
    const char *path;             // after the address's own, with its slash; not escaped
    const char *query;            // escaped, with its keys in order; may be NULL
    bool is_for_bucket;           // the path is the bucket's alone, without the prefix
    const char *header;           // one more line, with its CRLF; may be NULL
    struct span body;             // as in struct http1_request
    const struct digest *body_id; // NULL unless the SHA-256 of the body is known
    struct spool *out;
    int64_t most_bytes;
    struct http1_response response;
};

struct remote {
    struct target target;
    struct http1_client client;
    const struct json *credentials;
    bool has_subdirectories;
    // Writes the request's target, and the headers that say who asks.
    void (*prepare)(struct remote *remote, const struct remote_call *call, struct buf *target,
                    struct buf *headers);
    // Optional. Learns from a refusal, and returns whether the call is worth repeating at once.
    bool (*learn)(struct remote *remote, const struct http1_response *response);
};

int remote_open(struct remote *remote, struct arena *arena, const char *url,
                const struct target_options *options, struct err *err);
// Succeeds for a status of 2xx.
int remote_send(struct remote *remote, struct remote_call *call, struct err *err);
// For a listing that cannot be used.
int remote_refuse_listing(const struct remote *remote, struct err *err);

// As in struct target_type.
int remote_get(struct target *target, const struct file_name *name, int64_t offset, int64_t size,
               struct spool *out, struct err *err);
int64_t remote_size(struct target *target, const struct file_name *name, struct err *err);
int remote_remove(struct target *target, const struct file_name *name, struct err *err);
void remote_close(struct target *target);
// Sends the method for that file, with the other members of `call`.
int remote_send_for(struct remote *remote, const struct file_name *name, struct remote_call *call,
                    struct err *err);
// The text of the first XML element with this name, or NULL.
char *xml_text(struct arena *arena, const char *document, const char *name);
