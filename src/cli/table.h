// Aligned columns on standard output. Control characters in cells are escaped.
#pragma once

#include "base/arena.h"
#include "base/list.h"

enum { TABLE_MAX_COLUMNS = 10 };

struct table {
    struct arena *arena;
    struct list rows;
    size_t columns, widths[TABLE_MAX_COLUMNS];
};

// Copies the cells; one that is NULL or empty shows as "-". Every row has as many as the first.
#define table_add(table, ...)                                                                      \
    table_add_cells(table, (const char *[]){__VA_ARGS__},                                          \
                    ARRAY_LEN(((const char *[]){__VA_ARGS__})))
void table_add_cells(struct table *table, const char *const *cells, size_t count);
// Colours a cell of the last row by a level: "ok", "notice" or "problem". Only a terminal gets
// colour, and not if $NO_COLOR is set.
void table_tint(struct table *table, size_t column, const char *level);
void table_print(const struct table *table);
