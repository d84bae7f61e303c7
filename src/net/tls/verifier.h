// Decides whether a server's certificate chain is trusted. BearSSL checks signatures and dates; it
// cannot match IP addresses and ignores a certificate's purpose, so those checks are added here.
// Both back ends use this, so that they trust the same servers.
#pragma once

#include "base/buf.h"
#include "net/tls/credentials_internal.h"

struct verifier {
    const br_x509_class *vtable; // the address of this is what BearSSL takes
    br_x509_minimal_context chain;
    const char *host;
    struct buf leaf;   // the server's own certificate
    struct buf issuer; // the later one that is coming in
    unsigned certificates_seen;
    bool trusted; // a whole chain has passed
    // Why the chain was refused: -EKEYEXPIRED for its dates, else -EKEYREJECTED.
    struct err refusal;
};

// Borrows both arguments.
void verifier_init(struct verifier *verifier, const struct credentials *credentials,
                   const char *host);
void verifier_free(struct verifier *verifier);
