#include "crypto/aes.h"

#include <string.h>

#include "base/memory.h"
#include "crypto/processor.h"

struct aes {
    const br_block_ctrcbc_class *class;
    br_aes_gen_ctrcbc_keys keys;
};

struct aes *aes_new(const void *key, size_t key_size)
{
    struct aes *aes = xzalloc(sizeof *aes);
    aes->class = processor_aes();
    aes->class = aes->class ? aes->class : &br_aes_ct64_ctrcbc_vtable;
    aes->class->init(&aes->keys.vtable, key, key_size);
    return aes;
}

void aes_ctr(const struct aes *aes, uint8_t counter[AES_BLOCK_BYTES], void *bytes, size_t size)
{
    size_t rest = size % AES_BLOCK_BYTES;
    uint8_t last[AES_BLOCK_BYTES] = {0}, *end = (uint8_t *)bytes + size - rest;
    aes->class->ctr(&aes->keys.vtable, counter, bytes, size - rest);
    if (!rest)
        return;
    memcpy(last, end, rest);
    aes->class->ctr(&aes->keys.vtable, counter, last, sizeof last);
    memcpy(end, last, rest);
}
