#include "cli/table.h"

#include <assert.h>
#include <stdio.h>

#include "base/str.h"

struct row {
    const char *cells[TABLE_MAX_COLUMNS];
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

void table_print(const struct table *table)
{
    enum { GAP = 2 };
    LIST_FOREACH (struct row, row, &table->rows) {
        size_t last = table->columns - 1;
        for (size_t i = 0; i < last; i++)
            printf("%s%*s", row->cells[i], (int)(table->widths[i] - width_of(row->cells[i]) + GAP),
                   "");
        puts(row->cells[last]);
    }
}
