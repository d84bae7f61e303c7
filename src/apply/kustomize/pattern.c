// Reads the pattern once from left to right, and carries along the set of all places in the text
// that it can have reached. So nothing backtracks, and nothing is compiled.
#include "apply/kustomize/pattern.h"

#include <ctype.h>

enum { WORDS = 8, LONGEST_TEXT = WORDS * 64 - 1, DEEPEST_GROUP = 10, MOST_REPEATS = 1000 };

struct set {
    uint64_t words[WORDS];
};

struct matcher {
    struct build *build;
    const char *pattern, *text;
    size_t length;
    int depth;
};

static _Noreturn void refuse(const struct matcher *matcher)
{
    build_refuse(matcher->build, "the regular expression %.200s is invalid or not supported",
                 matcher->pattern);
}

static void add(struct set *set, size_t member)
{
    set->words[member / 64] |= 1ULL << member % 64;
}

static bool has(const struct set *set, size_t member)
{
    return set->words[member / 64] >> member % 64 & 1;
}

// Adds `fresh` to `all`, and leaves in it what was new. Returns whether anything was.
static bool unite(struct set *all, struct set *fresh)
{
    uint64_t any = 0;
    for (size_t i = 0; i < WORDS; i++) {
        any |= fresh->words[i] &= ~all->words[i];
        all->words[i] |= fresh->words[i];
    }
    return any;
}

// Reads a character or an escape into the set. Returns the character, or -1 for a class.
static int read_character(const struct matcher *matcher, const char **at, struct set *characters)
{
    int c = (unsigned char)*(*at)++;
    bool escaped = c == '\\';
    c = escaped ? (unsigned char)*(*at)++ : c;
    if (!c || c > 127 || (escaped && isalnum(c) && !strchr("dDwWsS", c)))
        refuse(matcher);
    if (!escaped || !isalnum(c))
        return add(characters, (size_t)c), c;
    build_count_steps(matcher->build, 100);
    for (int other = 1; other < 256; other++) {
        bool in_class = tolower(c) == 'd'   ? isdigit(other)
                        : tolower(c) == 'w' ? isalnum(other) || other == '_'
                                            : isspace(other) && other != '\v';
        if (in_class == (c >= 'a'))
            add(characters, (size_t)other);
    }
    return -1;
}

static const char *read_class(const struct matcher *matcher, const char *at, struct set *characters)
{
    do {
        if (str_after(at, "[:"))
            refuse(matcher);
        int low = read_character(matcher, &at, characters), high = low;
        if (low >= 0 && *at == '-' && at[1] != ']') {
            at++;
            high = read_character(matcher, &at, characters);
        }
        if (high < low)
            refuse(matcher);
        build_count_steps(matcher->build, 1 + (size_t)(high - low) / 4);
        while (low < high)
            add(characters, (size_t)++low);
    } while (*at != ']');
    return at + 1;
}

static const char *match_alternatives(struct matcher *matcher, const char *at, struct set *places);

static const char *match_atom(struct matcher *matcher, const char *at, struct set *places)
{
    build_count_steps(matcher->build, 4);
    if (*at == '(') {
        at = match_alternatives(matcher, at + (str_after(at, "(?:") ? 3 : 1), places);
        if (*at != ')')
            refuse(matcher);
        return at + 1;
    }
    struct set from = *places, characters = {0};
    *places = (struct set){0};
    if (*at == '^' || *at == '$') {
        size_t edge = *at == '^' ? 0 : matcher->length;
        if (has(&from, edge))
            add(places, edge);
        return at + 1;
    }
    bool negated = *at == '.' || str_after(at, "[^");
    if (strchr("*+?", *at))
        refuse(matcher);
    if (*at == '.')
        at++, add(&characters, '\n');
    else if (*at == '[')
        at = read_class(matcher, at + 1 + negated, &characters);
    else
        read_character(matcher, &at, &characters);
    for (size_t i = 0; i < WORDS; i++)
        for (uint64_t word = from.words[i]; word; word &= word - 1) {
            size_t place = i * 64 + (size_t)__builtin_ctzll(word);
            build_count_steps(matcher->build, 1);
            if (place == matcher->length ||
                has(&characters, (unsigned char)matcher->text[place]) == negated)
                continue;
            do
                place++;
            while ((matcher->text[place] & 0xc0) == 0x80); // the rest of a UTF-8 sequence
            add(places, place);
        }
    return at;
}

// Returns `at` itself if no repetition stands there. `most` is -1 for any number.
static const char *read_repetition(const char *at, long *least, long *most)
{
    *least = *at == '+';
    *most = *at == '?' ? 1 : -1;
    if (*at && strchr("*+?", *at))
        return at + 1;
    if (*at != '{' || !isdigit((unsigned char)at[1]))
        return at;
    char *end;
    *least = *most = strtol(at + 1, &end, 10);
    if (*end == ',')
        *most = isdigit((unsigned char)*++end) ? strtol(end, &end, 10) : -1;
    return *end == '}' ? end + 1 : at;
}

static const char *match_piece(struct matcher *matcher, const char *atom, struct set *places)
{
    struct set current = *places;
    long least, most;
    const char *after = match_atom(matcher, atom, places);
    const char *end = read_repetition(after, &least, &most);
    if (end == after)
        return end;
    if (least > MOST_REPEATS || most > MOST_REPEATS || (most >= 0 && most < least))
        refuse(matcher);
    *places = (struct set){0};
    for (long count = 0; (count < least || unite(places, &current)) && count != most; count++)
        match_atom(matcher, atom, &current);
    return end + (*end == '?');
}

static const char *match_alternatives(struct matcher *matcher, const char *at, struct set *places)
{
    const struct set from = *places;
    if (matcher->depth++ > DEEPEST_GROUP)
        refuse(matcher);
    *places = (struct set){0};
    for (;; at++) {
        struct set reached = from;
        build_count_steps(matcher->build, 2);
        while (*at && *at != '|' && *at != ')')
            at = match_piece(matcher, at, &reached);
        unite(places, &reached);
        if (*at != '|')
            return matcher->depth--, at;
    }
}

static bool match(struct build *build, const char *pattern, const char *text, bool whole)
{
    struct matcher matcher = {build, pattern, text, strlen(text), 0};
    size_t literal = strcspn(pattern, "\\.+*?()|[{^$");
    build_count_steps(build, 4 + (literal + matcher.length) / 4);
    if (!pattern[literal])
        return whole ? str_eq(pattern, text) : strstr(text, pattern) != NULL;
    if (matcher.length > LONGEST_TEXT)
        build_refuse(build, "a regular expression meets a text of more than 511 bytes");
    struct set places = {0};
    for (size_t start = 0; start <= (whole ? 0 : matcher.length); start++)
        add(&places, start);
    if (*match_alternatives(&matcher, pattern, &places))
        refuse(&matcher);
    return whole ? has(&places, matcher.length) : unite(&(struct set){0}, &places);
}

bool pattern_finds(struct build *build, const char *pattern, const char *text)
{
    return match(build, pattern, text, false);
}

bool pattern_matches(struct build *build, const char *pattern, const char *text)
{
    return !*pattern || match(build, pattern, text, true);
}
