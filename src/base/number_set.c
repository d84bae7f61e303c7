#include "base/number_set.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"

enum { WORD_BITS = 64, PAGE_WORDS = 256, PAGE_BITS = PAGE_WORDS * WORD_BITS };

struct number_page {
    uint64_t index;
    char key[17];
    uint64_t words[PAGE_WORDS];
};

static struct number_page *page_at(struct number_set *set, uint64_t index)
{
    if (set->last_used && set->last_used->index == index)
        return set->last_used;
    char key[sizeof set->last_used->key];
    snprintf(key, sizeof key, "%" PRIx64, index);
    struct number_page *page = map_get(&set->pages, key);
    if (!page) {
        page = xzalloc(sizeof *page);
        page->index = index;
        memcpy(page->key, key, sizeof key);
        map_put(&set->pages, page->key, page);
    }
    return set->last_used = page;
}

uint64_t number_set_add(struct number_set *set, uint64_t first, uint64_t count)
{
    uint64_t added = 0;
    while (count > 0) {
        uint64_t *word = &page_at(set, first / PAGE_BITS)->words[first % PAGE_BITS / WORD_BITS];
        uint64_t shift = first % WORD_BITS;
        uint64_t length = count < WORD_BITS - shift ? count : WORD_BITS - shift;
        uint64_t bits = UINT64_MAX >> (WORD_BITS - length) << shift;
        added += (uint64_t)__builtin_popcountll(bits & ~*word);
        *word |= bits;
        first += length;
        count -= length;
    }
    return added;
}

void number_set_free(struct number_set *set)
{
    MAP_FOREACH (struct number_page, page, &set->pages)
        free(page);
    map_free(&set->pages);
}
