// The default back end: TLS 1.2 by BearSSL.
#include "base/random.h"
#include "net/tls/engine.h"
#include "net/tls/tls.h"

const struct tls_build tls_build = {.protocols = "TLS 1.2"};

struct engine {
    struct wire *wire;
    const struct verifier *verifier;
    bool has_certificate, established;
    size_t delivered; // plain text that the caller was given, and BearSSL still holds
    br_ssl_client_context client;
    unsigned char records[BR_SSL_BUFSIZE_BIDI];
};

// Only what HTTP/2 allows: ephemeral keys and authenticated encryption.
static void choose_algorithms(br_ssl_engine_context *engine)
{
    static const uint16_t suites[] = {
        BR_TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256,
        BR_TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256,
        BR_TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256,
        BR_TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256,
        BR_TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384,
        BR_TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384,
    };
    // ChaCha20 comes first, unless the processor has AES, which is then several times as fast.
    enum { CHACHA_SUITES = 2 };
    uint16_t preferred[ARRAY_LEN(suites)];
    size_t first = br_aes_x86ni_ctr_get_vtable() ? CHACHA_SUITES : 0;
    for (size_t i = 0; i < ARRAY_LEN(suites); i++)
        preferred[i] = suites[(first + i) % ARRAY_LEN(suites)];
    br_ssl_engine_set_versions(engine, BR_TLS12, BR_TLS12);
    br_ssl_engine_set_suites(engine, preferred, ARRAY_LEN(preferred));
    br_ssl_engine_add_flags(engine, BR_OPT_NO_RENEGOTIATION);
    br_ssl_engine_set_default_rsavrfy(engine);
    br_ssl_engine_set_default_ecdsa(engine);
    br_ssl_engine_set_default_aes_gcm(engine);
    br_ssl_engine_set_default_chapol(engine);
    br_ssl_engine_set_hash(engine, br_sha256_ID, &br_sha256_vtable);
    br_ssl_engine_set_hash(engine, br_sha384_ID, &br_sha384_vtable);
    br_ssl_engine_set_hash(engine, br_sha512_ID, &br_sha512_vtable);
    br_ssl_engine_set_prf_sha256(engine, br_tls12_sha256_prf);
    br_ssl_engine_set_prf_sha384(engine, br_tls12_sha384_prf);
}

static void present_certificate(br_ssl_client_context *client, const struct credentials *own)
{
    if (br_skey_decoder_key_type(own->key) == BR_KEYTYPE_RSA)
        br_ssl_client_set_single_rsa(client, own->chain, own->chain_length, &own->key->key.rsa,
                                     br_rsa_pkcs1_sign_get_default());
    else
        br_ssl_client_set_single_ec(client, own->chain, own->chain_length, &own->key->key.ec,
                                    BR_KEYTYPE_SIGN, 0, br_ec_get_default(),
                                    br_ecdsa_sign_asn1_get_default());
}

int engine_new(struct wire *wire, struct verifier *verifier, const struct credentials *credentials,
               const char *sni, struct engine **ret, struct err *err)
{
    struct engine *engine = *ret = xzalloc(sizeof *engine);
    engine->wire = wire;
    engine->verifier = verifier;
    engine->has_certificate = credentials->key;
    br_ssl_engine_context *ssl = &engine->client.eng;
    br_ssl_client_zero(&engine->client);
    choose_algorithms(ssl);
    static const char *protocols[] = {"h2"};
    if (!wire->speaks_http1)
        br_ssl_engine_set_protocol_names(ssl, protocols, ARRAY_LEN(protocols));
    br_ssl_engine_set_x509(ssl, &verifier->vtable);
    if (credentials->key)
        present_certificate(&engine->client, credentials);
    br_ssl_engine_set_buffer(ssl, engine->records, sizeof engine->records, 1);

    unsigned char seed[32];
    random_bytes(seed, sizeof seed);
    br_ssl_engine_inject_entropy(ssl, seed, sizeof seed);
    if (!br_ssl_client_reset(&engine->client, sni, 0))
        return err_set(err, -EPROTO, "cannot start TLS (BearSSL error %d)",
                       br_ssl_engine_last_error(ssl));
    return 0;
}

static int explain(struct engine *engine, struct err *err)
{
    int code = br_ssl_engine_last_error(&engine->client.eng);
    if (code == BR_ERR_OK)
        return err_set(err, -ECONNRESET, SERVER_CLOSED);
    if (code < BR_ERR_RECV_FATAL_ALERT || code >= BR_ERR_SEND_FATAL_ALERT)
        return err_set(err, -EPROTO, "the server does not speak TLS 1.2 (BearSSL error %d)", code);
    int alert = engine->wire->alert = code - BR_ERR_RECV_FATAL_ALERT;
    if (alert == ALERT_PROTOCOL_VERSION)
        return err_set(err, -EPROTO,
                       "the server refuses TLS 1.2, the only version that this build of Orlop "
                       "speaks; " TLS_INSTALL_MBEDTLS
                       ", or start the server with --tls-min-version=VersionTLS12");
    // The alert gives no reason, but a server that has sent its certificate has found a cipher.
    if (alert == ALERT_HANDSHAKE_FAILURE && engine->verifier->trusted)
        return err_set(err, -EPROTO,
                       "the server ended the TLS handshake (alert %d), as one in FIPS mode does: "
                       "that requires TLS 1.3 or Extended Master Secret, which this build of "
                       "Orlop lacks; " TLS_INSTALL_MBEDTLS "%s",
                       alert,
                       engine->has_certificate
                           ? ""
                           : ". If it is not in FIPS mode, it may need a client certificate");
    return err_set(err, -EPROTO,
                   "the server ended the TLS handshake (alert %d); it may need a client "
                   "certificate, or share no cipher or key type with Orlop. If it is in FIPS "
                   "mode, " TLS_INSTALL_MBEDTLS,
                   alert);
}

static bool give_records(br_ssl_engine_context *ssl, struct wire *wire)
{
    size_t size;
    const unsigned char *records = br_ssl_engine_sendrec_buf(ssl, &size);
    if (!records)
        return false;
    buf_add(&wire->outgoing, records, size);
    br_ssl_engine_sendrec_ack(ssl, size);
    return true;
}

static bool encrypt_unsent(br_ssl_engine_context *ssl, struct wire *wire)
{
    size_t size;
    unsigned char *room = br_ssl_engine_sendapp_buf(ssl, &size);
    if (!room || !wire->unsent.length)
        return false;
    if (size > wire->unsent.length)
        size = wire->unsent.length;
    memcpy(room, wire->unsent.data, size);
    buf_consume(&wire->unsent, size);
    br_ssl_engine_sendapp_ack(ssl, size);
    br_ssl_engine_flush(ssl, 0);
    return true;
}

static bool take_records(br_ssl_engine_context *ssl, struct wire *wire)
{
    size_t size;
    unsigned char *room = br_ssl_engine_recvrec_buf(ssl, &size);
    if (!room || !wire->incoming_size)
        return false;
    if (size > wire->incoming_size)
        size = wire->incoming_size;
    memcpy(room, wire->incoming, size);
    wire->incoming += size;
    wire->incoming_size -= size;
    br_ssl_engine_recvrec_ack(ssl, size);
    return true;
}

ssize_t engine_run(struct engine *engine, const char **ret_plain, struct err *err)
{
    br_ssl_engine_context *ssl = &engine->client.eng;
    struct wire *wire = engine->wire;
    if (engine->delivered)
        br_ssl_engine_recvapp_ack(ssl, engine->delivered);
    do {
        unsigned state = br_ssl_engine_current_state(ssl);
        if (state & BR_SSL_CLOSED)
            return explain(engine, err);
        if (!engine->established && (state & BR_SSL_SENDAPP)) {
            engine->established = true;
            if (!wire->speaks_http1 && !br_ssl_engine_get_selected_protocol(ssl))
                return err_set(err, -EPROTO, NO_HTTP2);
        }
        *ret_plain = (const char *)br_ssl_engine_recvapp_buf(ssl, &engine->delivered);
        if (*ret_plain)
            return (ssize_t)engine->delivered;
    } while (give_records(ssl, wire) || encrypt_unsent(ssl, wire) || take_records(ssl, wire));
    return wire->incoming_size ? err_set(err, -EPROTO, "the server sent TLS records out of turn")
                               : 0;
}

void engine_free(struct engine *engine)
{
    free(engine);
}
