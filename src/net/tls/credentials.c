#include "net/tls/credentials_internal.h"

#include "base/str.h"
#include "net/tls/pem.h"

struct credentials *credentials_new(void)
{
    return credentials_ref(xzalloc(sizeof(struct credentials)));
}

struct credentials *credentials_ref(struct credentials *credentials)
{
    credentials->references++;
    return credentials;
}

void credentials_unref(struct credentials *credentials)
{
    if (!credentials || --credentials->references > 0)
        return;
    if (credentials->key) {
        explicit_bzero(credentials->key, sizeof *credentials->key);
        explicit_bzero(credentials->key_der, credentials->key_der_size);
    }
    arena_free(&credentials->arena);
    free(credentials);
}

static void *keep(struct arena *arena, const void *bytes, size_t size)
{
    return arena_strndup(arena, bytes, size);
}

// Returns how many there are, at least one.
static int read_certificates(struct arena *arena, const char *pem, br_x509_certificate **ret,
                             struct err *err)
{
    auto_buf struct buf found = {0};
    struct pem_block block = {0};
    int r, count = 0;
    while ((r = pem_next(&pem, &block)) > 0 && count <= CREDENTIALS_MAX_CERTIFICATES) {
        if (!str_eq(block.label, "CERTIFICATE"))
            continue;
        br_x509_certificate certificate = {keep(arena, block.der.data, block.der.length),
                                           block.der.length};
        buf_add(&found, &certificate, sizeof certificate);
        count++;
    }
    buf_free(&block.der);
    *ret = keep(arena, found.data, found.length);
    if (r < 0)
        return err_set(err, r, "holds a PEM block that is damaged or cut short");
    if (count > CREDENTIALS_MAX_CERTIFICATES)
        return err_set(err, -EINVAL, "holds more than the limit of %d certificates",
                       CREDENTIALS_MAX_CERTIFICATES);
    return count ? count : err_set(err, -EINVAL, "holds no PEM block \"BEGIN CERTIFICATE\"");
}

static void add_to_name(void *name, const void *bytes, size_t size)
{
    buf_add(name, bytes, size);
}

// False if it is malformed, or if BearSSL cannot use its key.
static bool make_anchor(struct arena *arena, const br_x509_certificate *certificate,
                        br_x509_trust_anchor *ret)
{
    auto_buf struct buf name = {0};
    br_x509_decoder_context decoder;
    br_x509_decoder_init(&decoder, add_to_name, &name);
    br_x509_decoder_push(&decoder, certificate->data, certificate->data_len);
    const br_x509_pkey *key = br_x509_decoder_get_pkey(&decoder);
    if (!key)
        return false;
    *ret = (br_x509_trust_anchor){.dn = {keep(arena, name.data, name.length), name.length},
                                  .flags = br_x509_decoder_isCA(&decoder) ? BR_X509_TA_CA : 0,
                                  .pkey = *key};
    if (key->key_type == BR_KEYTYPE_RSA) {
        ret->pkey.key.rsa.n = keep(arena, key->key.rsa.n, key->key.rsa.nlen);
        ret->pkey.key.rsa.e = keep(arena, key->key.rsa.e, key->key.rsa.elen);
    } else {
        ret->pkey.key.ec.q = keep(arena, key->key.ec.q, key->key.ec.qlen);
    }
    return true;
}

int credentials_set_authorities(struct credentials *credentials, const char *pem, struct err *err)
{
    auto_arena struct arena scratch = {0};
    br_x509_certificate *certificates;
    int count = read_certificates(&scratch, pem, &certificates, err);
    if (count < 0)
        return count;
    credentials->anchors = arena_alloc(&credentials->arena, count * sizeof *credentials->anchors);
    credentials->anchor_count = 0;
    // A bundle may hold authorities of other key types beside the one that matters.
    for (int i = 0; i < count; i++)
        credentials->anchor_count += make_anchor(&credentials->arena, &certificates[i],
                                                 &credentials->anchors[credentials->anchor_count]);
    if (credentials->anchor_count == 0)
        return err_set(err, -EINVAL,
                       "the certificate is damaged or has an unsupported key; " SUPPORTED_KEYS);
    return 0;
}

int credentials_set_chain(struct credentials *credentials, const char *pem, struct err *err)
{
    int count = read_certificates(&credentials->arena, pem, &credentials->chain, err);
    if (count < 0)
        return count;
    auto_arena struct arena scratch = {0};
    br_x509_trust_anchor own;
    if (!make_anchor(&scratch, credentials->chain, &own))
        return err_set(err, -EINVAL,
                       "the certificate is damaged or has an unsupported key; " SUPPORTED_KEYS);
    credentials->chain_length = (size_t)count;
    return 0;
}

// A big-endian number modulo 2^64.
static uint64_t last_word(const unsigned char *bytes, size_t size)
{
    uint64_t word = 0;
    for (size_t i = 0; i < size; i++)
        word = word << 8 | bytes[i];
    return word;
}

static bool key_belongs_to(const br_skey_decoder_context *key, const br_x509_certificate *own)
{
    auto_arena struct arena scratch = {0};
    br_x509_trust_anchor certified;
    if (!make_anchor(&scratch, own, &certified) ||
        certified.pkey.key_type != br_skey_decoder_key_type(key))
        return false;
    if (certified.pkey.key_type == BR_KEYTYPE_EC) {
        unsigned char point[BR_EC_KBUF_PUB_MAX_SIZE];
        size_t size = br_ec_compute_pub(br_ec_get_default(), NULL, point, &key->key.ec);
        return size == certified.pkey.key.ec.qlen && !memcmp(point, certified.pkey.key.ec.q, size);
    }
    // Compare only the low 64 bits of p * q with the modulus. That tells keys apart, and BearSSL's
    // buffers are too small to compute a modulus of 4096 bits.
    const br_rsa_private_key *rsa = &key->key.rsa;
    return last_word(rsa->p, rsa->plen) * last_word(rsa->q, rsa->qlen) ==
           last_word(certified.pkey.key.rsa.n, certified.pkey.key.rsa.nlen);
}

int credentials_set_key(struct credentials *credentials, const char *pem, struct err *err)
{
    if (strstr(pem, "-----BEGIN ENCRYPTED") || strstr(pem, "Proc-Type: 4,ENCRYPTED"))
        return err_set(err, -EINVAL, "the key is encrypted; store it without a passphrase");
    struct pem_block block = {0};
    int r;
    while ((r = pem_next(&pem, &block)) > 0 && !str_ends_with(block.label, "PRIVATE KEY"))
        continue;
    auto_buf struct buf der = block.der;
    if (r < 0)
        return err_set(err, r, "holds a PEM block that is damaged or cut short");
    if (r == 0)
        return err_set(err, -EINVAL, "holds no PEM block \"BEGIN PRIVATE KEY\"");

    credentials->key = ARENA_NEW(&credentials->arena, br_skey_decoder_context);
    credentials->key_der = keep(&credentials->arena, der.data, der.length);
    credentials->key_der_size = der.length;
    br_skey_decoder_init(credentials->key);
    br_skey_decoder_push(credentials->key, der.data, der.length);
    if (br_skey_decoder_last_error(credentials->key))
        return err_set(err, -EINVAL, "the key is damaged or unsupported; " SUPPORTED_KEYS);
    if (!key_belongs_to(credentials->key, credentials->chain))
        return err_set(err, -EINVAL, "the key does not belong to the client certificate");
    return 0;
}

size_t credentials_authority_count(const struct credentials *credentials)
{
    return credentials->anchor_count;
}

size_t credentials_client_certificate_count(const struct credentials *credentials)
{
    return credentials->key ? credentials->chain_length : 0;
}

bool credentials_client_certificate(const struct credentials *credentials, struct certificate *ret)
{
    return credentials->key &&
           certificate_read(credentials->chain->data, credentials->chain->data_len, ret);
}
