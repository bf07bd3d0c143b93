/* What a statement returned, copied into an arena, and readers for its columns.
 * NULL reads as NULL, absent, 0 or false. Reading a column that is not there, or as the wrong type, aborts.
 */
#pragma once

#include "lib/wire/hash.h"

typedef struct Column Column;

typedef struct {
    size_t count;
    int64_t affected; /* rows inserted, updated or deleted */
    size_t width;
    const unsigned *types;
    const Column **columns; /* for each, its row of the statement's table (columns.h), or NULL */
    const Bytes *cells;
    Arena *arena;
} Rows;

typedef struct {
    const Rows *rows;
    size_t index;
} Row;

Row rows_at(const Rows *rows, size_t index);
/* FOR_EACH_ROW(row, &rows) { ... row.index ... } */
#define FOR_EACH_ROW(row, all) for (Row row = {all, 0}; (row).index < (row).rows->count; (row).index++)

bool row_null(Row row, size_t column);
const char *row_text(Row row, size_t column);
Bytes row_bytes(Row row, size_t column); /* bytea or text; ends in an uncounted NUL */
int64_t row_int(Row row, size_t column); /* smallint, integer or bigint; cast a sum() to bigint */
bool row_bool(Row row, size_t column);
Hash row_hash(Row row, size_t column);
Texts row_texts(Row row, size_t column); /* text[] */
