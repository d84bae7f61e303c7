#include "sample_pki.h"

#include <bearssl.h>
#include <string.h>

#define BYTES(literal) ((struct der){(const unsigned char *)(literal), sizeof(literal) - 1})
#define WRAP(tag, ...) wrap(arena, tag, (struct der[]){__VA_ARGS__, {0}})
#define CURVE BYTES("\x06\x08\x2a\x86\x48\xce\x3d\x03\x01\x07")

// One element around the parts, which end with one without bytes.
static struct der wrap(struct arena *arena, int tag, const struct der *parts)
{
    auto_buf struct buf content = {0}, whole = {0};
    for (; parts->bytes; parts++)
        buf_add(&content, parts->bytes, parts->length);
    buf_add_char(&whole, (char)tag);
    if (content.length > 0x7f)
        buf_add(&whole, (char[]){(char)0x82, (char)(content.length >> 8)}, 2);
    buf_add_char(&whole, (char)content.length);
    buf_add(&whole, content.data, content.length);
    return (struct der){(void *)arena_strndup(arena, whole.data, whole.length), whole.length};
}

static struct der alternative_names(struct arena *arena, const char *const *names)
{
    struct der entries[16] = {0};
    for (size_t i = 0; names[i]; i++) {
        unsigned char address[16];
        size_t size = ip_address_parse(names[i], address);
        entries[i] = size ? WRAP(0x87, {address, size})
                          : WRAP(0x82, {(const void *)names[i], strlen(names[i])});
    }
    return WRAP(0x30, BYTES("\x06\x03\x55\x1d\x11\x01\x01\xff"),
                WRAP(0x04, wrap(arena, 0x30, entries)));
}

struct der sample_certificate(struct arena *arena, int key, const char *const *names, int purpose)
{
    unsigned char secret[32] = {[31] = key}, point[BR_EC_KBUF_PUB_MAX_SIZE], last = purpose;
    br_ec_private_key private_key = {BR_EC_secp256r1, secret, sizeof secret};
    size_t size = br_ec_compute_pub(br_ec_get_default(), NULL, point, &private_key);
    struct der algorithm = WRAP(0x30, BYTES("\x06\x08\x2a\x86\x48\xce\x3d\x04\x03\x02"));
    struct der common_name = WRAP(0x30, BYTES("\x06\x03\x55\x04\x03"), WRAP(0x0c, BYTES("common")));
    struct der subject = WRAP(0x30, WRAP(0x31, common_name));
    struct der usage = WRAP(0x30, WRAP(0x06, BYTES("\x2b\x06\x01\x05\x05\x07\x03"), {&last, 1}));
    struct der fields =
        WRAP(0x30, BYTES("\xa0\x03\x02\x01\x02\x02\x01\x01"), algorithm, subject,
             WRAP(0x30, WRAP(0x17, BYTES("990101000000Z")), WRAP(0x18, BYTES("20500101000000Z"))),
             subject,
             WRAP(0x30, WRAP(0x30, BYTES("\x06\x07\x2a\x86\x48\xce\x3d\x02\x01"), CURVE),
                  WRAP(0x03, BYTES("\0"), {point, size})),
             WRAP(0xa3, WRAP(0x30, names ? alternative_names(arena, names) : BYTES(""),
                             purpose ? WRAP(0x30, BYTES("\x06\x03\x55\x1d\x25"), WRAP(0x04, usage))
                                     : BYTES(""))));
    return WRAP(0x30, fields, algorithm, WRAP(0x03, BYTES("\0unsigned")));
}

struct der sample_key(struct arena *arena, int key)
{
    unsigned char secret[32] = {[31] = key};
    return WRAP(0x30, BYTES("\x02\x01\x01"), WRAP(0x04, {secret, sizeof secret}),
                WRAP(0xa0, CURVE));
}

const char *sample_pem(struct arena *arena, const char *label, struct der der)
{
    char *text = arena_alloc(arena, br_pem_encode(NULL, NULL, der.length, label, 0) + 1);
    br_pem_encode(text, der.bytes, der.length, label, 0);
    return text;
}

const char *sample_base64(struct arena *arena, const void *bytes, size_t size)
{
    auto_buf struct buf text = {0};
    for (const char *c = strchr(sample_pem(arena, "X", (struct der){bytes, size}), '\n'); *c != '-';
         c++)
        if (*c != '\n')
            buf_add_char(&text, *c);
    return arena_strdup(arena, text.data);
}
