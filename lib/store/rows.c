#include "lib/store/rows.h"

#include "lib/base/log.h"
#include "lib/store/columns.h"
#include "lib/store/connection.h"

#include <stdlib.h>
#include <string.h>

#define LARGE_ROW_BYTES ((size_t)(64 * KIB))

/* From PostgreSQL's pg_type. */
enum {
    TYPE_BOOL = 16,
    TYPE_BYTEA = 17,
    TYPE_NAME = 19,
    TYPE_INT8 = 20,
    TYPE_INT2 = 21,
    TYPE_INT4 = 23,
    TYPE_TEXT = 25,
    TYPE_JSON = 114,
    TYPE_TEXT_ARRAY = 1009,
    TYPE_VARCHAR = 1043,
};

static void release_result(void *result) {
    PQclear(result);
}

/* A result with large cells is kept as it is, since copying it would cost as much as receiving it did. */
Rows rows_take(Arena *arena, const Column *table, PGresult **taken) {
    PGresult *result = *taken;
    size_t count = (size_t)PQntuples(result), width = (size_t)PQnfields(result);
    bool kept = count > 0 && PQresultMemorySize(result) / count > LARGE_ROW_BYTES;
    unsigned *types = NEW_ARRAY(arena, unsigned, width);
    Bytes *cells = NEW_ARRAY(arena, Bytes, count * width), *cell = cells;
    const Column **columns = NEW_ARRAY(arena, const Column *, width);
    for (int column = 0; column < (int)width; column++) {
        types[column] = PQftype(result, column);
        columns[column] = table && count > 0 ? column_find(table, PQfname(result, column)) : NULL;
    }
    for (int row = 0; row < (int)count; row++) {
        for (int column = 0; column < (int)width; column++, cell++) {
            Bytes value = {PQgetvalue(result, row, column), (size_t)PQgetlength(result, row, column)};
            if (!PQgetisnull(result, row, column))
                *cell = kept ? value : bytes_copy(arena, value);
        }
    }
    if (kept) {
        arena_defer(arena, release_result, result);
        arena_keep(arena, NULL, PQresultMemorySize(result));
        *taken = NULL;
    }
    return (Rows){.count = count,
                  .affected = strtol(PQcmdTuples(result), NULL, 10),
                  .width = width,
                  .types = types,
                  .columns = columns,
                  .cells = cells,
                  .arena = arena};
}

Row rows_at(const Rows *rows, size_t index) {
    return (Row){rows, index};
}

static void require(bool holds, Row row, size_t column, const char *wanted) {
    if (holds)
        return;
    log_error("column %zu of row %zu is not %s, in a result of %zu rows and %zu columns", column, row.index,
              wanted, row.rows->count, row.rows->width);
    abort();
}

static Bytes cell_at(Row row, size_t column) {
    require(row.index < row.rows->count && column < row.rows->width, row, column, "there");
    return row.rows->cells[row.index * row.rows->width + column];
}

static int64_t big_endian(Bytes bytes) {
    uint64_t number = bytes.size > 0 && (bytes.data[0] & 0x80) ? UINT64_MAX : 0;
    for (size_t i = 0; i < bytes.size; i++)
        number = number << 8 | (uint8_t)bytes.data[i];
    return (int64_t)number;
}

bool row_null(Row row, size_t column) {
    return cell_at(row, column).data == NULL;
}

Bytes row_bytes(Row row, size_t column) {
    Bytes cell = cell_at(row, column);
    unsigned type = row.rows->types[column];
    require(!cell.data || type == TYPE_BYTEA || type == TYPE_TEXT || type == TYPE_NAME ||
                type == TYPE_VARCHAR || type == TYPE_JSON,
            row, column, "text or bytea");
    return cell;
}

const char *row_text(Row row, size_t column) {
    return row_bytes(row, column).data;
}

int64_t row_int(Row row, size_t column) {
    Bytes cell = cell_at(row, column);
    unsigned type = row.rows->types[column];
    require(!cell.data || type == TYPE_INT2 || type == TYPE_INT4 || type == TYPE_INT8, row, column,
            "an integer");
    return big_endian(cell);
}

bool row_bool(Row row, size_t column) {
    Bytes cell = cell_at(row, column);
    require(!cell.data || row.rows->types[column] == TYPE_BOOL, row, column, "a boolean");
    return big_endian(cell) != 0;
}

Hash row_hash(Row row, size_t column) {
    Bytes cell = row_bytes(row, column);
    Hash hash = {0};
    require(!cell.data || cell.size == HASH_SIZE, row, column, "a hash");
    if (cell.data)
        memcpy(hash.bytes, cell.data, HASH_SIZE);
    return hash;
}

Texts row_texts(Row row, size_t column) {
    Bytes cell = cell_at(row, column);
    require(!cell.data || row.rows->types[column] == TYPE_TEXT_ARRAY, row, column, "text[]");
    Texts texts = {0};
    if (!cell.data)
        return texts;
    /* Three words, two more for each dimension, then each element after its length; -1 is a NULL. */
    size_t at = 12 + 8 * (size_t)big_endian(bytes_slice(cell, 0, 4));
    while (at < cell.size) {
        int64_t size = big_endian(bytes_slice(cell, at, 4));
        at += 4;
        if (size < 0)
            continue;
        PUSH(row.rows->arena, &texts, text_from(row.rows->arena, bytes_slice(cell, at, (size_t)size)));
        at += (size_t)size;
    }
    return texts;
}
