// The back end of orlop-mbedtls: TLS 1.3, and TLS 1.2 with Extended Master Secret, by Mbed TLS.
#include <mbedtls/ssl.h>
#include <psa/crypto.h>

#include "base/random.h"
#include "base/version.h"
#include "net/tls/engine.h"
#include "net/tls/tls.h"

const struct tls_build tls_build = {.protocols = "TLS 1.2 or 1.3",
                                    .library = "mbedtls",
                                    .library_version = MBEDTLS_PACKAGE_VERSION};

struct engine {
    struct wire *wire;
    struct verifier *verifier;
    bool established;
    mbedtls_ssl_context ssl;
    mbedtls_ssl_config config;
    mbedtls_x509_crt *own_chain;
    mbedtls_pk_context own_key;
};

static int fill_random(void *context, unsigned char *out, size_t size)
{
    (void)context;
    random_bytes(out, size);
    return 0;
}

// Mbed TLS calls this by name.
psa_status_t mbedtls_psa_external_get_random(mbedtls_psa_external_random_context_t *context,
                                             uint8_t *output, size_t output_size,
                                             size_t *output_length)
{
    *output_length = output_size;
    return fill_random(context, output, output_size);
}

static int give_records(void *context, const unsigned char *bytes, size_t size)
{
    struct wire *wire = context;
    buf_add(&wire->outgoing, bytes, size);
    return (int)size;
}

static int take_records(void *context, unsigned char *room, size_t size)
{
    struct wire *wire = context;
    if (!wire->incoming_size)
        return MBEDTLS_ERR_SSL_WANT_READ;
    if (size > wire->incoming_size)
        size = wire->incoming_size;
    memcpy(room, wire->incoming, size);
    wire->incoming += size;
    wire->incoming_size -= size;
    return (int)size;
}

static int skip_extension(void *context, const mbedtls_x509_crt *certificate,
                          const mbedtls_x509_buf *id, int critical, const unsigned char *start,
                          const unsigned char *end)
{
    (void)context, (void)certificate, (void)id, (void)critical, (void)start, (void)end;
    return 0;
}

// The handshake reads the server's certificates with this; see mk/mbedtls_library.mk. It leaves
// critical extensions to the verifier, which knows whether the certificate matters.
int engine_parse_certificate(mbedtls_x509_crt *chain, const unsigned char *der, size_t size);
int engine_parse_certificate(mbedtls_x509_crt *chain, const unsigned char *der, size_t size)
{
    return mbedtls_x509_crt_parse_der_with_ext_cb(chain, der, size, true, skip_extension, NULL);
}

// Mbed TLS has no CAs, so its own verdict in `flags` means nothing. At depth 0 it passes the
// server's certificate, to which the others are linked in the order that they came in.
static int verify(void *context, mbedtls_x509_crt *certificate, int depth, uint32_t *flags)
{
    struct verifier *verifier = context;
    *flags = 0;
    if (depth > 0)
        return 0;
    const br_x509_class **chain = &verifier->vtable;
    (*chain)->start_chain(chain, NULL);
    for (; certificate && certificate->raw.p; certificate = certificate->next) {
        (*chain)->start_cert(chain, (uint32_t)certificate->raw.len);
        (*chain)->append(chain, certificate->raw.p, certificate->raw.len);
        (*chain)->end_cert(chain);
    }
    return (*chain)->end_chain(chain) == 0 ? 0 : MBEDTLS_ERR_X509_FATAL_ERROR;
}

// Only what HTTP/2 allows: ephemeral keys and authenticated encryption.
static int choose_algorithms(mbedtls_ssl_config *config, bool speaks_http1)
{
    // ChaCha20 comes first, since it takes constant time on every processor.
    static const int suites[] = {
        MBEDTLS_TLS1_3_CHACHA20_POLY1305_SHA256,
        MBEDTLS_TLS1_3_AES_128_GCM_SHA256,
        MBEDTLS_TLS1_3_AES_256_GCM_SHA384,
        MBEDTLS_TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256,
        MBEDTLS_TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256,
        MBEDTLS_TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256,
        MBEDTLS_TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256,
        MBEDTLS_TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384,
        MBEDTLS_TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384,
        0,
    };
    // The first gets a key in the hello, and a server in FIPS mode would refuse X25519.
    static const uint16_t groups[] = {
        MBEDTLS_SSL_IANA_TLS_GROUP_SECP256R1, MBEDTLS_SSL_IANA_TLS_GROUP_SECP384R1,
        MBEDTLS_SSL_IANA_TLS_GROUP_SECP521R1, MBEDTLS_SSL_IANA_TLS_GROUP_X25519,
        MBEDTLS_SSL_IANA_TLS_GROUP_NONE,
    };
    static const char *protocols[] = {"h2", NULL};
    int r = mbedtls_ssl_config_defaults(config, MBEDTLS_SSL_IS_CLIENT, MBEDTLS_SSL_TRANSPORT_STREAM,
                                        MBEDTLS_SSL_PRESET_DEFAULT);
    if (r < 0)
        return r;
    mbedtls_ssl_conf_ciphersuites(config, suites);
    mbedtls_ssl_conf_groups(config, groups);
    mbedtls_ssl_conf_rng(config, fill_random, NULL);
    return speaks_http1 ? 0 : mbedtls_ssl_conf_alpn_protocols(config, protocols);
}

// The certificates are only sent, so they are not parsed: Mbed TLS would refuse some that the
// server accepts.
static int present_certificate(struct engine *engine, const struct credentials *own)
{
    mbedtls_x509_crt *chain = engine->own_chain = xzalloc(own->chain_length * sizeof *chain);
    for (size_t i = 0; i < own->chain_length; i++) {
        chain[i].raw = (mbedtls_x509_buf){.p = own->chain[i].data, .len = own->chain[i].data_len};
        chain[i].next = i + 1 < own->chain_length ? &chain[i + 1] : NULL;
    }
    int r = mbedtls_pk_parse_key(&engine->own_key, own->key_der, own->key_der_size, NULL, 0,
                                 fill_random, NULL);
    return r < 0 ? r : mbedtls_ssl_conf_own_cert(&engine->config, chain, &engine->own_key);
}

int engine_new(struct wire *wire, struct verifier *verifier, const struct credentials *credentials,
               const char *sni, struct engine **ret, struct err *err)
{
    struct engine *engine = *ret = xzalloc(sizeof *engine);
    engine->wire = wire;
    engine->verifier = verifier;
    mbedtls_ssl_init(&engine->ssl);
    mbedtls_ssl_config_init(&engine->config);
    mbedtls_pk_init(&engine->own_key);
    int r = psa_crypto_init();
    if (r == 0)
        r = choose_algorithms(&engine->config, wire->speaks_http1);
    // "Optional" drops only the library's own verdict. A refusal by verify() ends the handshake,
    // and shake_hands() insists that it has run.
    mbedtls_ssl_conf_authmode(&engine->config, MBEDTLS_SSL_VERIFY_OPTIONAL);
    mbedtls_ssl_conf_verify(&engine->config, verify, verifier);
    if (r == 0 && credentials->key && (r = present_certificate(engine, credentials)) < 0)
        return err_set(err, -EKEYREVOKED,
                       "the client key is damaged or unsupported (Mbed TLS error -0x%04x)", -r);
    if (r == 0)
        r = mbedtls_ssl_setup(&engine->ssl, &engine->config);
    if (r == 0)
        r = mbedtls_ssl_set_hostname(&engine->ssl, sni);
    if (r < 0)
        return err_set(err, -EPROTO, "cannot start TLS (Mbed TLS error -0x%04x)", -r);
    mbedtls_ssl_set_bio(&engine->ssl, wire, give_records, take_records, NULL);
    return 0;
}

static int explain(struct engine *engine, int code, struct err *err)
{
    // An error is the sum of a high-level one and a low-level one, which has the last seven bits.
    enum { LOW_BITS = 0x7f, FIRST_X509 = 0x2000, LAST_KEY = 0x3fff };
    if (code == 0 || code == MBEDTLS_ERR_SSL_PEER_CLOSE_NOTIFY)
        return err_set(err, -ECONNRESET, SERVER_CLOSED);
    if (code == MBEDTLS_ERR_SSL_FATAL_ALERT_MESSAGE) {
        // Version 3.6 has no function that tells which alert it was.
        engine->wire->alert = engine->ssl.MBEDTLS_PRIVATE(in_msg)[1];
        if (engine->wire->alert != ALERT_PROTOCOL_VERSION)
            return err_set(err, -EPROTO,
                           "the server ended the TLS handshake (alert %d); it may need a client "
                           "certificate, or share no cipher or key type with Orlop",
                           engine->wire->alert);
    }
    int high = -code & ~LOW_BITS;
    if (!engine->verifier->trusted && high >= FIRST_X509 && high <= LAST_KEY)
        return err_set(err, -EKEYREJECTED,
                       "the server's certificate is malformed or unsupported (Mbed TLS error "
                       "-0x%04x)",
                       -code);
    return err_set(err, -EPROTO,
                   "the server does not speak TLS 1.2 or 1.3 (Mbed TLS error -0x%04x)", -code);
}

static int shake_hands(struct engine *engine, struct err *err)
{
    int r;
    while ((r = mbedtls_ssl_handshake(&engine->ssl)) == MBEDTLS_ERR_SSL_WANT_READ)
        if (!engine->wire->incoming_size)
            return 0;
    if (r < 0)
        return explain(engine, r, err);
    if (!engine->verifier->trusted)
        return err_set(err, -EKEYREJECTED, "the server sent no certificate");
    if (!engine->wire->speaks_http1 && !mbedtls_ssl_get_alpn_protocol(&engine->ssl))
        return err_set(err, -EPROTO, NO_HTTP2);
    engine->established = true;
    return 0;
}

ssize_t engine_run(struct engine *engine, const char **ret_plain, struct err *err)
{
    static unsigned char plain[4096]; // for all connections, since the caller keeps nothing in it
    int r = engine->established ? 0 : shake_hands(engine, err);
    if (!engine->established)
        return r;
    for (struct buf *unsent = &engine->wire->unsent; unsent->length; buf_consume(unsent, (size_t)r))
        if ((r = mbedtls_ssl_write(&engine->ssl, (unsigned char *)unsent->data, unsent->length)) <
            0)
            return explain(engine, r, err);
    // It also asks to read after it has skipped a record, when more may have come in already.
    while ((r = mbedtls_ssl_read(&engine->ssl, plain, sizeof plain)) == MBEDTLS_ERR_SSL_WANT_READ)
        if (!engine->wire->incoming_size)
            return 0;
    *ret_plain = (const char *)plain;
    return r > 0 ? r : explain(engine, r, err);
}

void engine_free(struct engine *engine)
{
    if (!engine)
        return;
    mbedtls_ssl_free(&engine->ssl);
    mbedtls_ssl_config_free(&engine->config);
    mbedtls_pk_free(&engine->own_key);
    free(engine->own_chain);
    free(engine);
}
