// A certificate vouches for a host only if it lists that host, or a wildcard for its first label.
#include "fuzz.h"
#include "sample_pki.h"

const char *const fuzz_words[] = {"*.",
                                  "node",
                                  ".example",
                                  "NODE.example",
                                  "\x82\x0c",
                                  "\x87\x04",
                                  "\x87\x10",
                                  "\x30\x81",
                                  "\x30\x84",
                                  "\x06\x03\x55\x1d\x11",
                                  "\x06\x03\x55\x1d\x25",
                                  "\x18\x0f",
                                  "99991231235959Z",
                                  "-1",
                                  NULL};

void fuzz_seeds(struct arena *arena)
{
    const char *const *const names[] = {
        NULL,
        (const char *[]){"node.example", "10.0.0.1", "::1", NULL},
        (const char *[]){"*.example", "*.b.example", NULL},
    };
    for (int i = 0; i < 3; i++) {
        struct der seed = sample_certificate(arena, 1, names[i], i);
        fuzz_add_seed(seed.bytes, seed.length);
    }
}

static bool lies_within(struct der part, const char *bytes, size_t size)
{
    const char *start = (const char *)part.bytes;
    return !start || (start >= bytes && start + part.length <= bytes + size);
}

bool fuzz_one(struct arena *arena, const char *bytes, size_t size)
{
    static const struct {
        const char *host, *wildcard;
    } hosts[] = {{"node.example", "*.example"},
                 {"a.b.example", "*.b.example"},
                 {"node", NULL},
                 {"10.0.0.1", NULL},
                 {"::1", NULL}};
    struct certificate certificate;
    if (!certificate_read(bytes, size, &certificate))
        return false;
    CHECK(lies_within(certificate.names, bytes, size));
    CHECK(lies_within(certificate.purposes, bytes, size));
    CHECK(lies_within((struct der){certificate.purposes_critical, 1}, bytes, size));

    auto_buf struct buf list = {0};
    buf_add_text(&list, ", ");
    certificate_list_names(&certificate, &list);
    buf_add_text(&list, ", ");
    for (size_t i = 0; i < ARRAY_LEN(hosts); i++)
        if (certificate_names_host(&certificate, hosts[i].host))
            CHECK(strcasestr(list.data, arena_printf(arena, ", %s, ", hosts[i].host)) ||
                  (hosts[i].wildcard &&
                   strcasestr(list.data, arena_printf(arena, ", %s, ", hosts[i].wildcard))));
    CHECK(!certificate_names_host(&certificate, ""));
    CHECK(certificate.purposes.bytes || certificate_is_for_servers(&certificate));
    CHECK(!certificate_is_for_servers(&certificate) || !certificate.purposes.bytes ||
          certificate.purposes.length > 0);

    struct err err = {0};
    CHECK(certificate_check_dates(&certificate, certificate.not_before - 1, &err) == -EKEYEXPIRED);
    CHECK(certificate_check_dates(&certificate, certificate.not_after + 1, &err) == -EKEYEXPIRED);
    return true;
}
