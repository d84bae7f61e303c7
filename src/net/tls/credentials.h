// A TLS client's trusted CAs, and its own certificate and key. Reference-counted, since a
// connection can outlive the kubeconfig that it was made from.
#pragma once

#include "net/tls/certificate.h"

enum { CREDENTIALS_MAX_CERTIFICATES = 256 }; // in one PEM text

struct credentials;

struct credentials *credentials_new(void);
struct credentials *credentials_ref(struct credentials *credentials);
// Takes NULL.
void credentials_unref(struct credentials *credentials);

// Each takes PEM text and skips blocks of other kinds. Errors never quote it.
int credentials_set_authorities(struct credentials *credentials, const char *pem, struct err *err);
int credentials_set_chain(struct credentials *credentials, const char *pem, struct err *err);
// After the chain, which the key must belong to. RSA or EC, in PKCS#1, SEC1 or PKCS#8.
int credentials_set_key(struct credentials *credentials, const char *pem, struct err *err);

size_t credentials_authority_count(const struct credentials *credentials);
// Of the client's chain; 0 until its key has been set.
size_t credentials_client_certificate_count(const struct credentials *credentials);
// The first of that chain, which points into the credentials. False if there is none.
bool credentials_client_certificate(const struct credentials *credentials, struct certificate *ret);
