#include "cli/table.h"

#include <assert.h>
#include <stdio.h>
#include <unistd.h>

#include "base/str.h"

struct row {
    const char *cells[TABLE_MAX_COLUMNS];
    int colours[TABLE_MAX_COLUMNS]; // SGR codes; 0 for none
    struct list_link link;
};

// In characters of UTF-8.
static size_t width_of(const char *text)
{
    size_t width = 0;
    for (; *text; text++)
        width += (*text & 0xc0) != 0x80;
    return width;
}

void table_add_cells(struct table *table, const char *const *cells, size_t count)
{
    assert(count <= TABLE_MAX_COLUMNS && (!table->columns || count == table->columns));
    table->columns = count;
    struct row *row = ARENA_NEW(table->arena, struct row);
    for (size_t i = 0; i < count; i++) {
        auto_buf struct buf text = {0};
        str_add_printable(&text, str_or(cells[i], "-"));
        row->cells[i] = arena_strdup(table->arena, buf_text(&text));
        if (width_of(row->cells[i]) > table->widths[i])
            table->widths[i] = width_of(row->cells[i]);
    }
    list_append(&table->rows, &row->link);
}

void table_tint(struct table *table, size_t column, const char *level)
{
    enum { RED = 31, GREEN = 32, YELLOW = 33 };
    if (isatty(STDOUT_FILENO) && str_empty(getenv("NO_COLOR")) && !str_eq(getenv("TERM"), "dumb"))
        LIST_OWNER(table->rows.last, struct row)->colours[column] = str_eq(level, "ok") ? GREEN
                                                                    : str_eq(level, "notice")
                                                                        ? YELLOW
                                                                        : RED;
}

void table_print(const struct table *table)
{
    enum { GAP = 2 };
    LIST_FOREACH (struct row, row, &table->rows)
        for (size_t i = 0; i < table->columns; i++) {
            if (row->colours[i])
                printf("\033[%dm%s\033[0m", row->colours[i], row->cells[i]);
            else
                fputs(row->cells[i], stdout);
            if (i + 1 < table->columns)
                printf("%*s", (int)(table->widths[i] - width_of(row->cells[i]) + GAP), "");
            else
                putchar('\n');
        }
}
