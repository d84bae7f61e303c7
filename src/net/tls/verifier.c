#include "net/tls/verifier.h"

#include <time.h>

#include "base/str.h"
#include "net/tls/certificate.h"

enum { CERTIFICATE_MAX_BYTES = 64 * 1024 };

#define CHAIN "the server's certificate, or a CA certificate that it sent,"

static struct verifier *verifier_of(const br_x509_class *const *context)
{
    return CONTAINER_OF(context, struct verifier, vtable);
}

// Without a name BearSSL checks none, which leaves that to check_leaf.
static void start_chain(const br_x509_class **context, const char *server_name)
{
    (void)server_name;
    struct verifier *verifier = verifier_of(context);
    buf_free(&verifier->leaf);
    verifier->certificates_seen = 0;
    verifier->trusted = false;
    verifier->chain.vtable->start_chain(&verifier->chain.vtable, NULL);
}

static void start_certificate(const br_x509_class **context, uint32_t length)
{
    struct verifier *verifier = verifier_of(context);
    verifier->certificates_seen++;
    verifier->chain.vtable->start_cert(&verifier->chain.vtable, length);
}

static struct buf *current_certificate(struct verifier *verifier)
{
    return verifier->certificates_seen == 1 ? &verifier->leaf : &verifier->issuer;
}

static void append(const br_x509_class **context, const unsigned char *bytes, size_t size)
{
    struct buf *der = current_certificate(verifier_of(context));
    if (der->length <= CERTIFICATE_MAX_BYTES)
        buf_add(der, bytes, size);
}

// BearSSL refuses an extended key usage that is marked as critical, since it does not check one.
// So its parser is shown "not critical", while its hash, which the signature must match, gets the
// byte that is really there.
static void append_as_not_critical(br_x509_minimal_context *chain, const unsigned char *flag)
{
    br_multihash_context hash = chain->mhash;
    chain->vtable->append(&chain->vtable, &(unsigned char){0}, 1);
    br_multihash_update(&hash, flag, 1);
    chain->mhash = hash;
}

// One that was too long is cut short here, which BearSSL refuses.
static void end_certificate(const br_x509_class **context)
{
    struct verifier *verifier = verifier_of(context);
    br_x509_minimal_context *chain = &verifier->chain;
    const struct buf *der = current_certificate(verifier);
    const unsigned char *rest = (const unsigned char *)buf_text(der), *end = rest + der->length;
    struct certificate certificate;
    // For the server's own certificate, check_leaf looks at the purpose.
    if (certificate_read(rest, der->length, &certificate) && certificate.purposes_critical &&
        (der == &verifier->leaf || certificate_is_for_servers(&certificate))) {
        chain->vtable->append(&chain->vtable, rest, (size_t)(certificate.purposes_critical - rest));
        append_as_not_critical(chain, certificate.purposes_critical);
        rest = certificate.purposes_critical + 1;
    }
    chain->vtable->append(&chain->vtable, rest, (size_t)(end - rest));
    chain->vtable->end_cert(&chain->vtable);
    buf_free(&verifier->issuer);
}

static int explain_chain(unsigned code, const struct certificate *leaf, struct err *err)
{
    switch (code) {
    case BR_ERR_X509_EXPIRED:
        if (certificate_check_dates(leaf, time(NULL), err) < 0)
            return err_set(err, -EKEYEXPIRED, "the server's certificate %s", err->msg);
        return err_set(err, -EKEYEXPIRED,
                       "a CA certificate that the server sent is expired or not yet valid");
    case BR_ERR_X509_NOT_TRUSTED:
    case BR_ERR_X509_BAD_SIGNATURE:
    case BR_ERR_X509_DN_MISMATCH:
    case BR_ERR_X509_NOT_CA:
        return err_set(err, -EKEYREJECTED,
                       "the server's certificate is not signed by the certificate authority");
    case BR_ERR_X509_CRITICAL_EXTENSION:
        return err_set(err, -EKEYREJECTED,
                       CHAIN " has a critical extension that Orlop cannot honour, such as name "
                             "constraints or a purpose other than servers; issue it without that");
    case BR_ERR_X509_FORBIDDEN_KEY_USAGE:
        return err_set(err, -EKEYREJECTED,
                       CHAIN " has a key usage that forbids its role; a CA needs keyCertSign");
    case BR_ERR_X509_UNSUPPORTED:
    case BR_ERR_X509_LIMIT_EXCEEDED:
    case BR_ERR_X509_WEAK_PUBLIC_KEY:
        return err_set(err, -EKEYREJECTED,
                       CHAIN " has an unsupported key or signature; " SUPPORTED_KEYS
                             ", and sign with SHA-256, SHA-384 or SHA-512, without RSA-PSS");
    default:
        return err_set(err, -EKEYREJECTED,
                       "the server's certificate is malformed or unsupported (BearSSL error %u)",
                       code);
    }
}

static int check_leaf(const struct certificate *leaf, const char *host, struct err *err)
{
    if (!certificate_is_for_servers(leaf))
        return err_set(err, -EKEYREJECTED, "the server's certificate is not meant for servers");
    if (certificate_names_host(leaf, host))
        return 0;
    auto_buf struct buf names = {0};
    certificate_list_names(leaf, &names);
    return err_set(err, -EKEYREJECTED, "the server's certificate is not for %s, but for %.300s",
                   host, str_or(names.data, "no name or address"));
}

static unsigned end_chain(const br_x509_class **context)
{
    struct verifier *verifier = verifier_of(context);
    unsigned code = verifier->chain.vtable->end_chain(&verifier->chain.vtable);
    struct certificate leaf;
    if (verifier->leaf.length > CERTIFICATE_MAX_BYTES ||
        !certificate_read(verifier->leaf.data, verifier->leaf.length, &leaf))
        code = BR_ERR_X509_INVALID_VALUE;
    if (code)
        explain_chain(code, &leaf, &verifier->refusal);
    else if (check_leaf(&leaf, verifier->host, &verifier->refusal) < 0)
        code = BR_ERR_X509_BAD_SERVER_NAME;
    buf_free(&verifier->leaf);
    verifier->trusted = code == 0;
    return code;
}

static const br_x509_pkey *get_key(const br_x509_class *const *context, unsigned *ret_usages)
{
    const struct verifier *verifier = verifier_of(context);
    // Like kubectl, ignore the key usage: many a serving certificate has keyEncipherment alone.
    if (ret_usages)
        *ret_usages = BR_KEYTYPE_SIGN;
    return verifier->chain.vtable->get_pkey(&verifier->chain.vtable, NULL);
}

void verifier_init(struct verifier *verifier, const struct credentials *credentials,
                   const char *host)
{
    static const br_x509_class methods = {
        sizeof *verifier, start_chain, start_certificate, append,
        end_certificate,  end_chain,   get_key,
    };
    *verifier = (struct verifier){.vtable = &methods, .host = host};
    br_x509_minimal_context *chain = &verifier->chain;
    br_x509_minimal_init(chain, &br_sha256_vtable, credentials->anchors, credentials->anchor_count);
    br_x509_minimal_set_rsa(chain, br_rsa_pkcs1_vrfy_get_default());
    br_x509_minimal_set_ecdsa(chain, br_ec_get_default(), br_ecdsa_vrfy_asn1_get_default());
    br_x509_minimal_set_hash(chain, br_sha256_ID, &br_sha256_vtable);
    br_x509_minimal_set_hash(chain, br_sha384_ID, &br_sha384_vtable);
    br_x509_minimal_set_hash(chain, br_sha512_ID, &br_sha512_vtable);
}

void verifier_free(struct verifier *verifier)
{
    buf_free(&verifier->leaf);
    buf_free(&verifier->issuer);
}
