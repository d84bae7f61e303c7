#include "net/tls/verifier.h"

#include <time.h>

#include "base/str.h"
#include "net/tls/certificate.h"

enum { LEAF_MAX_BYTES = 64 * 1024 };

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

static void append(const br_x509_class **context, const unsigned char *bytes, size_t size)
{
    struct verifier *verifier = verifier_of(context);
    if (verifier->certificates_seen == 1 && verifier->leaf.length <= LEAF_MAX_BYTES)
        buf_add(&verifier->leaf, bytes, size);
    verifier->chain.vtable->append(&verifier->chain.vtable, bytes, size);
}

static void end_certificate(const br_x509_class **context)
{
    struct verifier *verifier = verifier_of(context);
    verifier->chain.vtable->end_cert(&verifier->chain.vtable);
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
    if (verifier->leaf.length > LEAF_MAX_BYTES ||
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
    return verifier->chain.vtable->get_pkey(&verifier->chain.vtable, ret_usages);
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
}
