#include "net/tls/tls.h"

#include <unistd.h>

#include "base/random.h"
#include "base/str.h"
#include "net/dial.h"
#include "net/tls/certificate.h"
#include "net/tls/verifier.h"

// Limits the write queue, so that a server which sends requests such as pings and never reads the
// replies cannot exhaust the memory.
enum { UNSENT_MAX_BYTES = 64 * 1024 * 1024 };

struct tls {
    uv_tcp_t socket;
    struct dial *dial;
    const struct tls_handlers *handlers; // NULL after a failure, and once closed
    void *context;
    char *server_name;
    struct credentials *credentials;
    struct buf unsent; // plain text
    bool started, established;
    struct verifier verifier;
    br_ssl_client_context client;
    unsigned char records[BR_SSL_BUFSIZE_BIDI];
};

struct write {
    uv_write_t request;
    char bytes[];
};

static void fail(struct tls *tls, const struct err *err)
{
    const struct tls_handlers *handlers = tls->handlers;
    tls->handlers = NULL;
    uv_read_stop((uv_stream_t *)&tls->socket);
    if (handlers)
        handlers->failed(tls->context, err);
}

static void fail_with_status(struct tls *tls, int status)
{
    struct err err;
    if (status == UV_EOF)
        err_format(&err, -ECONNRESET, "the server closed the connection");
    else
        err_format(&err, status, "%s", strerror(-status));
    fail(tls, &err);
}

static int explain_engine(int code, struct err *err)
{
    enum { BAD_CERTIFICATE = 42, UNKNOWN_CA = 48, PROTOCOL_VERSION = 70, NO_PROTOCOL = 120 };
    int alert = code - BR_ERR_RECV_FATAL_ALERT;
    if (code == BR_ERR_OK)
        return err_set(err, -ECONNRESET, "the server closed the connection");
    if (alert == PROTOCOL_VERSION)
        return err_set(err, -EPROTO,
                       "the server refuses TLS 1.2, the only version that Orlop speaks; start it "
                       "with --tls-min-version=VersionTLS12");
    if (alert == NO_PROTOCOL)
        return err_set(err, -EPROTO, "the server does not offer HTTP/2");
    if (alert >= BAD_CERTIFICATE && alert <= UNKNOWN_CA)
        return err_set(err, -EKEYREVOKED, "the server refused the client certificate (alert %d)",
                       alert);
    if (alert >= 0 && code < BR_ERR_SEND_FATAL_ALERT)
        return err_set(err, -EPROTO,
                       "the server ended the TLS handshake (alert %d); it may need a client "
                       "certificate, or share no cipher with Orlop",
                       alert);
    return err_set(err, -EPROTO, "the server does not speak TLS 1.2 (BearSSL error %d)", code);
}

static void on_written(uv_write_t *request, int status)
{
    struct tls *tls = request->handle->data;
    free(request);
    if (status < 0 && tls->handlers)
        fail_with_status(tls, status);
}

static bool send_records(struct tls *tls)
{
    size_t size;
    const unsigned char *records = br_ssl_engine_sendrec_buf(&tls->client.eng, &size);
    if (!records)
        return false;
    struct write *write = xmalloc(sizeof *write + size);
    uv_buf_t bytes = uv_buf_init(memcpy(write->bytes, records, size), size);
    br_ssl_engine_sendrec_ack(&tls->client.eng, size);
    uv_stream_t *stream = (uv_stream_t *)&tls->socket;
    int r = uv_stream_get_write_queue_size(stream) > UNSENT_MAX_BYTES
                ? UV_ENOBUFS
                : uv_write(&write->request, stream, &bytes, 1, on_written);
    if (r < 0) {
        free(write);
        fail_with_status(tls, r);
    }
    return true;
}

static bool deliver(struct tls *tls)
{
    size_t size;
    const unsigned char *plain = br_ssl_engine_recvapp_buf(&tls->client.eng, &size);
    if (!plain)
        return false;
    tls->handlers->received(tls->context, (const char *)plain, size);
    br_ssl_engine_recvapp_ack(&tls->client.eng, size);
    return true;
}

static bool encrypt_unsent(struct tls *tls)
{
    size_t size;
    unsigned char *room = br_ssl_engine_sendapp_buf(&tls->client.eng, &size);
    if (!room || !tls->unsent.length)
        return false;
    if (size > tls->unsent.length)
        size = tls->unsent.length;
    memcpy(room, tls->unsent.data, size);
    buf_consume(&tls->unsent, size);
    br_ssl_engine_sendapp_ack(&tls->client.eng, size);
    br_ssl_engine_flush(&tls->client.eng, 0);
    return true;
}

static int check_engine(struct tls *tls, struct err *err)
{
    br_ssl_engine_context *engine = &tls->client.eng;
    unsigned state = br_ssl_engine_current_state(engine);
    if (tls->verifier.refusal.code) {
        *err = tls->verifier.refusal;
        return err_code(err);
    }
    if (state & BR_SSL_CLOSED)
        return explain_engine(br_ssl_engine_last_error(engine), err);
    if (!tls->established && (state & BR_SSL_SENDAPP)) {
        tls->established = true;
        if (!br_ssl_engine_get_selected_protocol(engine))
            return err_set(err, -EPROTO, "the server does not offer HTTP/2");
    }
    return 0;
}

// Runs the engine until all that it can take is more records from the server.
static void pump(struct tls *tls)
{
    while (tls->handlers) {
        struct err err;
        if (check_engine(tls, &err) < 0)
            fail(tls, &err);
        else if (!send_records(tls) && !deliver(tls) && !encrypt_unsent(tls))
            return;
    }
}

// Reads into a buffer of its own. BearSSL asks for each record's header and body separately, which
// would cost two read calls a record.
static void on_alloc(uv_handle_t *handle, size_t suggested, uv_buf_t *room)
{
    (void)handle, (void)suggested;
    static char incoming[16 * 1024]; // for all connections, since on_read leaves nothing in it
    *room = uv_buf_init(incoming, sizeof incoming);
}

static void on_read(uv_stream_t *stream, ssize_t size, const uv_buf_t *room)
{
    struct tls *tls = stream->data;
    if (size < 0)
        fail_with_status(tls, (int)size);
    for (const char *bytes = room->base; size > 0 && tls->handlers;) {
        size_t taken;
        unsigned char *record = br_ssl_engine_recvrec_buf(&tls->client.eng, &taken);
        if (!record) {
            fail_with_status(tls, UV_EPROTO);
            return;
        }
        taken = taken < (size_t)size ? taken : (size_t)size;
        memcpy(record, bytes, taken);
        bytes += taken;
        size -= (ssize_t)taken;
        br_ssl_engine_recvrec_ack(&tls->client.eng, taken);
        pump(tls);
    }
}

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
    static const char *protocols[] = {"h2"};
    br_ssl_engine_set_versions(engine, BR_TLS12, BR_TLS12);
    br_ssl_engine_set_suites(engine, preferred, ARRAY_LEN(preferred));
    br_ssl_engine_set_protocol_names(engine, protocols, ARRAY_LEN(protocols));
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

static void start_handshake(struct tls *tls)
{
    br_ssl_engine_context *engine = &tls->client.eng;
    br_ssl_client_zero(&tls->client);
    choose_algorithms(engine);
    verifier_init(&tls->verifier, tls->credentials, tls->server_name);
    br_ssl_engine_set_x509(engine, &tls->verifier.vtable);
    if (tls->credentials->key)
        present_certificate(&tls->client, tls->credentials);
    br_ssl_engine_set_buffer(engine, tls->records, sizeof tls->records, 1);

    unsigned char seed[32], address[16];
    random_bytes(seed, sizeof seed);
    br_ssl_engine_inject_entropy(engine, seed, sizeof seed);
    // The server name indication may not be an address.
    br_ssl_client_reset(&tls->client,
                        ip_address_parse(tls->server_name, address) ? NULL : tls->server_name, 0);
    tls->started = true;
    pump(tls);
}

static void on_dialled(void *context, int fd, const struct err *err)
{
    struct tls *tls = context;
    tls->dial = NULL;
    if (fd < 0) {
        fail(tls, err);
        return;
    }
    int r = uv_tcp_open(&tls->socket, fd);
    if (r < 0)
        close(fd);
    else if ((r = uv_tcp_nodelay(&tls->socket, 1)) == 0)
        r = uv_read_start((uv_stream_t *)&tls->socket, on_alloc, on_read);
    if (r < 0)
        fail_with_status(tls, r);
    else
        start_handshake(tls);
}

struct tls *tls_connect(uv_loop_t *loop, const struct tls_target *target,
                        const struct tls_handlers *handlers, void *context)
{
    struct tls *tls = xzalloc(sizeof *tls);
    uv_tcp_init(loop, &tls->socket);
    tls->socket.data = tls;
    tls->handlers = handlers;
    tls->context = context;
    tls->server_name = xstrdup(target->server_name);
    tls->credentials = credentials_ref(target->credentials);
    tls->dial = dial_start(loop, target->host, target->port, on_dialled, tls);
    return tls;
}

void tls_write(struct tls *tls, const void *bytes, size_t size)
{
    buf_add(&tls->unsent, bytes, size);
    if (tls->started)
        pump(tls);
}

static void release(uv_handle_t *handle)
{
    struct tls *tls = handle->data;
    verifier_free(&tls->verifier);
    credentials_unref(tls->credentials);
    buf_free(&tls->unsent);
    free(tls->server_name);
    free(tls);
}

void tls_close(struct tls *tls)
{
    tls->handlers = NULL;
    if (tls->dial)
        dial_cancel(tls->dial);
    uv_close((uv_handle_t *)&tls->socket, release);
}
