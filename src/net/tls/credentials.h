// Whom a TLS client trusts, and who it is. Counted, since connections outlive a kubeconfig.
#pragma once

#include <bearssl.h>

#include "base/arena.h"
#include "base/err.h"

enum { CREDENTIALS_MAX_CERTIFICATES = 256 }; // in one PEM text

struct credentials {
    unsigned references;
    struct arena arena;
    br_x509_trust_anchor *anchors;
    size_t anchor_count;
    br_x509_certificate *chain; // the client's own certificate comes first
    size_t chain_length;
    br_skey_decoder_context *key; // NULL without a client certificate
};

struct credentials *credentials_new(void);
struct credentials *credentials_ref(struct credentials *credentials);
// Takes NULL.
void credentials_unref(struct credentials *credentials);

// Each takes PEM text and skips blocks of other kinds. Errors never quote it.
int credentials_set_authorities(struct credentials *credentials, const char *pem, struct err *err);
int credentials_set_chain(struct credentials *credentials, const char *pem, struct err *err);
// After the chain, which the key must belong to. RSA or EC, in PKCS#1, SEC1 or PKCS#8.
int credentials_set_key(struct credentials *credentials, const char *pem, struct err *err);
