// Stands in for parts of the libraries that Orlop cannot reach, though the linker cannot tell.

#include <ctype.h>
#include <stdlib.h>
#include <wctype.h>

// Only options that Orlop never sets lead to these. mk/libraries.mk omits or renames the
// originals.
#define LEFT_OUT(name)                                                                             \
    void name(void)                                                                                \
    {                                                                                              \
        abort();                                                                                   \
    }

// UV_LOOP_USE_IO_URING_SQPOLL
LEFT_OUT(uv__fs_post)
// ZSTD_c_targetCBlockSize
LEFT_OUT(ZSTD_compressSuperBlock)
// ZSTD_c_enableLongDistanceMatching
LEFT_OUT(ZSTD_ldm_blockCompress)
LEFT_OUT(ZSTD_ldm_fillHashTable)
LEFT_OUT(ZSTD_ldm_generateSequences)

// Orlop stays in the C locale, where fnmatch has no use for musl's tables of Unicode.
int iswalpha(wint_t c)
{
    return c < 128 && isalpha(c);
}

int iswpunct(wint_t c)
{
    return c < 128 && ispunct(c);
}

wint_t towlower(wint_t c)
{
    return c < 128 ? tolower(c) : c;
}

wint_t towupper(wint_t c)
{
    return c < 128 ? toupper(c) : c;
}
