#include "net/tls/certificate.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <time.h>

enum {
    TAG_BOOLEAN = 0x01,
    TAG_INTEGER = 0x02,
    TAG_OCTETS = 0x04,
    TAG_OID = 0x06,
    TAG_UTC_TIME = 0x17,
    TAG_GENERALIZED_TIME = 0x18,
    TAG_SEQUENCE = 0x30,
    TAG_DNS_NAME = 0x82,
    TAG_IP_ADDRESS = 0x87,
    TAG_VERSION = 0xa0,
    TAG_EXTENSIONS = 0xa3,
};

#define OID_ALTERNATIVE_NAMES "\x55\x1d\x11"
#define OID_EXTENDED_KEY_USAGE "\x55\x1d\x25"
#define OID_ANY_PURPOSE "\x55\x1d\x25\x00"
#define OID_SERVER_PURPOSE "\x2b\x06\x01\x05\x05\x07\x03\x01"
#define IS_OID(value, oid) der_equals(value, oid, sizeof(oid) - 1)

static bool der_equals(struct der value, const void *bytes, size_t length)
{
    return value.length == length && memcmp(value.bytes, bytes, length) == 0;
}

// Takes one element off the front. Returns its tag, or 0 at the end and for a malformed one.
static int der_next(struct der *rest, struct der *ret_value)
{
    if (rest->length < 2)
        return 0;
    size_t header = 2, length = rest->bytes[1];
    if (length & 0x80) {
        header += length & 0x7f;
        if (header == 2 || header > 5 || header > rest->length)
            return 0;
        length = 0;
        for (size_t i = 2; i < header; i++)
            length = length << 8 | rest->bytes[i];
    }
    if (length > rest->length - header)
        return 0;
    int tag = rest->bytes[0];
    *ret_value = (struct der){rest->bytes + header, length};
    *rest = (struct der){rest->bytes + header + length, rest->length - header - length};
    return tag;
}

// Takes the next element only if it has this tag.
static bool der_take(struct der *rest, int tag, struct der *ret_value)
{
    return rest->length && rest->bytes[0] == tag && der_next(rest, ret_value);
}

static bool read_time(struct der *validity, int64_t *ret_seconds)
{
    struct der value;
    int tag = der_next(validity, &value);
    bool short_year = tag == TAG_UTC_TIME;
    if ((!short_year && tag != TAG_GENERALIZED_TIME) || value.length != (short_year ? 13 : 15))
        return false;
    char text[16];
    const char *century = !short_year ? "" : value.bytes[0] < '5' ? "20" : "19";
    snprintf(text, sizeof text, "%s%.*s", century, (int)value.length, (const char *)value.bytes);
    struct tm utc = {0};
    if (sscanf(text, "%4d%2d%2d%2d%2d%2d", &utc.tm_year, &utc.tm_mon, &utc.tm_mday, &utc.tm_hour,
               &utc.tm_min, &utc.tm_sec) != 6)
        return false;
    utc.tm_year -= 1900;
    utc.tm_mon -= 1;
    *ret_seconds = timegm(&utc);
    return true;
}

static bool read_extensions(struct der wrapper, struct certificate *certificate)
{
    struct der extensions, extension, id, critical, value;
    if (!der_take(&wrapper, TAG_SEQUENCE, &extensions))
        return false;
    while (der_take(&extensions, TAG_SEQUENCE, &extension)) {
        if (!der_take(&extension, TAG_OID, &id))
            return false;
        bool has_flag = der_take(&extension, TAG_BOOLEAN, &critical) && critical.length == 1;
        if (IS_OID(id, OID_EXTENDED_KEY_USAGE))
            certificate->purposes_critical = has_flag ? critical.bytes : NULL;
        struct der *wanted = IS_OID(id, OID_ALTERNATIVE_NAMES)    ? &certificate->names
                             : IS_OID(id, OID_EXTENDED_KEY_USAGE) ? &certificate->purposes
                                                                  : NULL;
        if (!der_take(&extension, TAG_OCTETS, &value) ||
            (wanted && !der_take(&value, TAG_SEQUENCE, wanted)))
            return false;
    }
    return extensions.length == 0;
}

bool certificate_read(const void *bytes, size_t length, struct certificate *ret)
{
    *ret = (struct certificate){0};
    struct der all = {bytes, length}, signed_whole, fields, validity, field;
    if (!der_take(&all, TAG_SEQUENCE, &signed_whole) ||
        !der_take(&signed_whole, TAG_SEQUENCE, &fields))
        return false;
    der_take(&fields, TAG_VERSION, &field);
    // The serial number, the signature algorithm and the issuer come before the dates.
    if (!der_take(&fields, TAG_INTEGER, &field) || !der_take(&fields, TAG_SEQUENCE, &field) ||
        !der_take(&fields, TAG_SEQUENCE, &field) || !der_take(&fields, TAG_SEQUENCE, &validity) ||
        !read_time(&validity, &ret->not_before) || !read_time(&validity, &ret->not_after))
        return false;
    for (int tag; (tag = der_next(&fields, &field));)
        if (tag == TAG_EXTENSIONS)
            return read_extensions(field, ret);
    return fields.length == 0;
}

size_t ip_address_parse(const char *host, unsigned char address[16])
{
    if (inet_pton(AF_INET, host, address) == 1)
        return 4;
    return inet_pton(AF_INET6, host, address) == 1 ? 16 : 0;
}

// A wildcard stands for exactly one whole label, the first.
static bool dns_name_matches(struct der pattern, const char *host)
{
    if (pattern.length > 2 && memcmp(pattern.bytes, "*.", 2) == 0) {
        size_t label = strcspn(host, ".");
        if (label == 0)
            return false;
        host += label;
        pattern = (struct der){pattern.bytes + 1, pattern.length - 1};
    }
    size_t length = strlen(host);
    length -= length && host[length - 1] == '.';
    return length && length == pattern.length &&
           strncasecmp((const char *)pattern.bytes, host, length) == 0;
}

bool certificate_names_host(const struct certificate *certificate, const char *host)
{
    unsigned char address[16];
    size_t address_size = ip_address_parse(host, address);
    struct der rest = certificate->names, name;
    for (int tag; (tag = der_next(&rest, &name));)
        if (address_size ? tag == TAG_IP_ADDRESS && der_equals(name, address, address_size)
                         : tag == TAG_DNS_NAME && dns_name_matches(name, host))
            return true;
    return false;
}

void certificate_list_names(const struct certificate *certificate, struct buf *out)
{
    const char *separator = "";
    struct der rest = certificate->names, name;
    for (int tag; (tag = der_next(&rest, &name));) {
        char address[INET6_ADDRSTRLEN];
        if (tag == TAG_DNS_NAME)
            buf_printf(out, "%s%.*s", separator, (int)name.length, (const char *)name.bytes);
        else if (tag == TAG_IP_ADDRESS && (name.length == 4 || name.length == 16))
            buf_printf(out, "%s%s", separator,
                       inet_ntop(name.length == 4 ? AF_INET : AF_INET6, name.bytes, address,
                                 sizeof address));
        else
            continue;
        separator = ", ";
    }
}

bool certificate_is_for_servers(const struct certificate *certificate)
{
    struct der rest = certificate->purposes, purpose;
    while (der_take(&rest, TAG_OID, &purpose))
        if (IS_OID(purpose, OID_SERVER_PURPOSE) || IS_OID(purpose, OID_ANY_PURPOSE))
            return true;
    return !certificate->purposes.bytes;
}

// Certificates reach the year 9999, which the nanoseconds of time_format do not.
static const char *format_date(int64_t seconds, char text[32])
{
    time_t moment = seconds;
    struct tm utc;
    gmtime_r(&moment, &utc);
    snprintf(text, 32, "%04d-%02d-%02dT%02d:%02d:%02dZ", utc.tm_year + 1900, utc.tm_mon + 1,
             utc.tm_mday, utc.tm_hour, utc.tm_min, utc.tm_sec);
    return text;
}

int certificate_check_dates(const struct certificate *certificate, int64_t now, struct err *err)
{
    char limit[32], today[32];
    bool early = now < certificate->not_before;
    if (!early && now <= certificate->not_after)
        return 0;
    return err_set(err, -EKEYEXPIRED, "%s %s, and this machine's clock says %s",
                   early ? "is not valid before" : "expired at",
                   format_date(early ? certificate->not_before : certificate->not_after, limit),
                   format_date(now, today));
}
