#include <stdio.h>

int main(void)
{
    puts("orlop " ORLOP_VERSION);
    return 0;
}
