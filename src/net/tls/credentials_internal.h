// Credentials in BearSSL's types. Nothing outside net/tls/ includes this.
#pragma once

#include <bearssl.h>

#include "base/arena.h"
#include "net/tls/credentials.h"

#define SUPPORTED_KEYS "use RSA of up to 4096 bits, or ECDSA on P-256, P-384 or P-521"

struct credentials {
    unsigned references;
    struct arena arena;
    br_x509_trust_anchor *anchors;
    size_t anchor_count;
    br_x509_certificate *chain; // the client's own certificate comes first
    size_t chain_length;
    br_skey_decoder_context *key; // NULL without a client certificate
    unsigned char *key_der;       // the same key, as the file had it
    size_t key_der_size;
};
