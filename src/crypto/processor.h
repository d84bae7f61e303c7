// SHA-256 and AES by the instructions of x86-64 and Armv8, where the processor has them. For the
// files of crypto/.
#pragma once

#include <bearssl.h>
#include <stdbool.h>

// Tests set this, to compare the two implementations.
extern bool crypto_is_portable;

typedef void sha256_blocks_fn(uint32_t state[8], const uint8_t *bytes, size_t count);

// Each is NULL without the instructions. Of the class, use only `init` and `ctr`.
sha256_blocks_fn *processor_sha256(void);
const br_block_ctrcbc_class *processor_aes(void);
