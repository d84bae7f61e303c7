// What tools/mutate_guards.py wraps around each guard. MUTANT holds a 0 or a 1 and then a site,
// whose guard is given that value. Without it, each guard's own value is printed.
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// A mutant may loop for ever. All rows together make far fewer calls than this.
enum { MOST_CALLS = 1000 * 1000 };

bool guard_value(const char *site, bool value)
{
    static unsigned calls;
    if (++calls > MOST_CALLS)
        abort();
    const char *mutant = getenv("MUTANT");
    if (!mutant)
        printf("guard %s %d\n", site, value);
    return mutant && strcmp(mutant + 1, site) == 0 ? mutant[0] == '1' : value;
}
