#include "restic/chunks.h"

#include "base/memory.h"

bool is_zero_chunk(const struct digest *id)
{
    static struct digest zeros_id;
    static bool is_known;
    if (!is_known) {
        auto_free void *zeros = xzalloc(CHUNK_BYTES);
        zeros_id = sha256_of(zeros, CHUNK_BYTES);
        is_known = true;
    }
    return digest_equal(id, &zeros_id);
}
