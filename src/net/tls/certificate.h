// What BearSSL does not tell about an X.509 certificate: its addresses, its purpose and its dates.
// Nothing here checks a signature.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/buf.h"
#include "base/err.h"

struct der {
    const unsigned char *bytes;
    size_t length;
};

// Points into the bytes it was read from.
struct certificate {
    int64_t not_before, not_after; // seconds since 1970
    struct der names;              // the subject's alternative names
    struct der purposes;           // extended key usage; `bytes` is NULL if there is no limit
    const unsigned char *purposes_critical; // the byte that marks that as critical, or NULL
};

bool certificate_read(const void *bytes, size_t length, struct certificate *ret);
// `host` is a DNS name or an IP address. As in kubectl, the common name does not count.
bool certificate_names_host(const struct certificate *certificate, const char *host);
// "localhost, 10.0.0.1"
void certificate_list_names(const struct certificate *certificate, struct buf *out);
bool certificate_is_for_servers(const struct certificate *certificate);
// -EKEYEXPIRED outside its dates, with a message that goes on from "the certificate ".
int certificate_check_dates(const struct certificate *certificate, int64_t now, struct err *err);

// Returns the size of the address, 4 or 16, or 0 if `host` is none.
size_t ip_address_parse(const char *host, unsigned char address[16]);
