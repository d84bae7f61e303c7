// Prints, as JSON, which instructions the processor has, in how many cases they differ from the
// portable code, and a sum of all results, which is the same on every architecture.
// The argument is a mask of AT_HWCAP's bits to hide, since all of QEMU's Arm processors have both.
#include <stdio.h>
#include <sys/auxv.h>

#include "crypto/comparison.h"
#include "crypto/poly1305.h"
#include "crypto/scrypt.h"

static unsigned long hidden_features;

unsigned long __real_getauxval(unsigned long type);

unsigned long __wrap_getauxval(unsigned long type)
{
    return __real_getauxval(type) & ~(type == AT_HWCAP ? hidden_features : 0);
}

static void add_other_results(struct sha256 *results)
{
    uint8_t key[32], bytes[LONGEST_COMPARED], out[64];
    for (uint64_t seed = 3, size = 0; size <= sizeof bytes; size++) {
        seeded_fill(&seed, key, sizeof key);
        seeded_fill(&seed, bytes, size);
        struct poly1305 mac = poly1305_start(key);
        poly1305_update(&mac, bytes, size);
        poly1305_finish(&mac, key + POLY1305_BYTES, out);
        sha256_update(results, out, POLY1305_BYTES);
    }
    scrypt("password", key, sizeof key, (struct scrypt_cost){64, 8, 2}, out, sizeof out);
    sha256_update(results, out, sizeof out);
}

int main(int argc, char **argv)
{
    hidden_features = argc > 1 ? strtoul(argv[1], NULL, 0) : 0;
    auto_free struct sha256 *results = sha256_new();
    long differences = compare_sha256(results);
    differences += compare_aes(results);
    add_other_results(results);
    printf("{\"sha256\": %s, \"aes\": %s, \"differences\": %ld, \"results\": \"%s\"}\n",
           processor_sha256() ? "true" : "false", processor_aes() ? "true" : "false", differences,
           sha256_hex(results).text);
    return 0;
}
