#include "lib/store/columns.h"

#include "lib/base/log.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

static const struct {
    const char *sql;
    size_t size;
} types[] = {
    [COLUMN_TEXT] = {"text", sizeof(const char *)}, [COLUMN_BYTES] = {"bytea", sizeof(Bytes)},
    [COLUMN_INT] = {"bigint", sizeof(int64_t)},     [COLUMN_BOOL] = {"boolean", sizeof(bool)},
    [COLUMN_HASH] = {"bytea", sizeof(Hash)},        [COLUMN_TEXTS] = {"text[]", sizeof(Texts)},
    [COLUMN_REASON] = {"text", sizeof(Reason)},     [COLUMN_ENUM] = {"text", sizeof(unsigned)},
};

static void require(bool holds, const char *what) {
    if (holds)
        return;
    log_error("a statement of the store is misused: %s", what);
    abort();
}

const Column *column_find(const Column *table, const char *name) {
    for (; table->name; table++)
        if (text_equal(table->name, name))
            return table;
    return NULL;
}

static bool takes(const Statement *statement, const Column *column) {
    return statement->written ? column->written & statement->written : !column->on_request;
}

/* Parameters are cast to the plain type, since PostgreSQL would set up a domain's checks for each one. */
static void write_item(Buffer *out, Bytes list, const Column *column, long number) {
    const char *type = types[column->type].sql;
    if (bytes_is(list, "columns") && column->sql) {
        buffer_printf(out, "%s AS %s", column->sql, column->name);
    } else if (bytes_is(list, "columns")) {
        buffer_append_text(out, column->name);
    } else if (bytes_is(list, "values")) {
        buffer_printf(out, "$%ld::%s", number, type);
    } else if (bytes_is(list, "arrays") && column->type == COLUMN_TEXTS) {
        buffer_printf(out, "unnest($%ld::text[])::text[]", number);
    } else if (bytes_is(list, "arrays")) {
        buffer_printf(out, "unnest($%ld::%s[])", number, type);
    } else {
        require(bytes_is(list, "assignments"), "an unknown word in braces");
        buffer_printf(out, "%s = ", column->name);
        for (const char *at = column->assignment ? column->assignment : "?"; *at; at++)
            if (*at == '?')
                buffer_printf(out, "$%ld::%s", number, type);
            else
                buffer_append_byte(out, *at);
    }
}

const char *statement_sql(Arena *arena, const Statement *statement) {
    if (!statement->table)
        return statement->sql;
    long own_params = 0;
    for (const char *at = statement->sql; (at = strchr(at, '$')); at++)
        own_params = MAX(own_params, strtol(at + 1, NULL, 10));
    AUTO_BUFFER Buffer out = buffer_new(BUFFER_ROOMY);
    for (Bytes rest = bytes_of(statement->sql), plain, list; bytes_split(&rest, '{', &plain);) {
        buffer_append(&out, plain);
        if (!bytes_split(&rest, '}', &list))
            break;
        long number = own_params;
        for (const Column *column = statement->table; column->name; column++) {
            if (!takes(statement, column))
                continue;
            buffer_append_text(&out, number > own_params ? ", " : "");
            write_item(&out, list, column, ++number);
        }
    }
    return buffer_take(&out, arena).data;
}

static void read_value(Row row, size_t at, const Column *column, void *member) {
    switch (column->type) {
    case COLUMN_TEXT:
        *(const char **)member = row_text(row, at);
        break;
    case COLUMN_BYTES:
        *(Bytes *)member = row_bytes(row, at);
        break;
    case COLUMN_INT:
        *(int64_t *)member = row_int(row, at);
        break;
    case COLUMN_BOOL:
        *(bool *)member = row_bool(row, at);
        break;
    case COLUMN_HASH:
        *(Hash *)member = row_hash(row, at);
        break;
    case COLUMN_TEXTS:
        *(Texts *)member = row_texts(row, at);
        break;
    case COLUMN_REASON:
        *(Reason *)member = row_text(row, at) ? reason_from_name(row_text(row, at)) : REASON_OK;
        if (*(Reason *)member == REASON_UNSET)
            *(Reason *)member = REASON_INTERNAL;
        break;
    case COLUMN_ENUM:
        *(unsigned *)member = (unsigned)MAX(0, name_index(column->names, row_text(row, at)));
        break;
    }
}

void row_read(Row row, Into record) {
    memset(record.target, 0, record.size);
    for (size_t at = 0; row.index < row.rows->count && at < row.rows->width; at++) {
        const Column *column = row.rows->columns[at];
        require(column && column->record_size == record.size, "a result does not fit its table or struct");
        read_value(row, at, column, (char *)record.target + column->offset);
    }
}

static void read_values(const Rows *rows, const IntoValue *values, size_t count) {
    require(rows->count == 0 || rows->width == count, "a result has more or fewer values than are read");
    for (size_t at = 0; at < count; at++) {
        memset(values[at].address, 0, types[values[at].type].size);
        if (rows->count > 0)
            read_value(rows_at(rows, 0), at, &(Column){.type = values[at].type}, values[at].address);
    }
}

static void read_list(const Rows *rows, Into into) {
    LIST(char) list = {0};
    if (into.kind == READ_APPENDED)
        memcpy(&list, into.target, sizeof list);
    FOR_EACH_ROW(row, rows) {
        list.items = arena_grow(rows->arena, list.items, list.count, into.size);
        row_read(row, (Into){READ_RECORD, list.items + list.count++ * into.size, into.size});
    }
    memcpy(into.target, &list, sizeof list);
}

void rows_read(const Rows *rows, Into into) {
    if (into.kind == READ_VALUES)
        read_values(rows, into.target, into.size);
    else if (into.kind == READ_RECORD)
        row_read(rows_at(rows, 0), into);
    else if (into.kind == READ_ANY)
        *(bool *)into.target = rows->affected > 0;
    else
        read_list(rows, into);
}

Result tx_read(Tx *tx, const Statement *statement, Params params, Into into) {
    Rows rows;
    TRY(tx_query(tx, statement, params, &rows));
    rows_read(&rows, into);
    return ok();
}

Result db_read(Db *db, Arena *arena, const char *org, const Statement *statement, Params params, Into into) {
    AUTO_ARENA Arena *scratch = arena ? NULL : arena_new();
    Rows rows;
    TRY(db_query(db, arena ? arena : scratch, org, statement, params, &rows));
    rows_read(&rows, into);
    return ok();
}

Result db_execute(Db *db, const char *org, const Statement *statement, Params params) {
    AUTO_ARENA Arena *arena = arena_new();
    return db_query(db, arena, org, statement, params, NULL);
}

static Param param_of(const Column *column, const void *record) {
    const void *member = (const char *)record + column->offset;
    switch (column->type) {
    case COLUMN_TEXT:
        return param_text(*(const char *const *)member);
    case COLUMN_BYTES:
        return param_bytes(*(const Bytes *)member);
    case COLUMN_INT:
        return (column->zero_is_null ? param_int_or_null : param_int)(*(const int64_t *)member);
    case COLUMN_BOOL:
        return param_int(*(const bool *)member);
    case COLUMN_HASH:
        return param_hash(*(const Hash *)member);
    case COLUMN_TEXTS:
        return param_texts(*(const Texts *)member);
    case COLUMN_REASON:
        return param_reason(*(const Reason *)member);
    case COLUMN_ENUM:
        break;
    }
    const char *name = column->names[*(const unsigned *)member];
    return param_text(*name ? name : NULL);
}

static void queue_write(Tx *tx, const Statement *statement, Params own, const char *records, size_t count,
                        bool as_arrays, Rows *rows) {
    AUTO_ARENA Arena *arena = arena_new();
    ParamArray all = {(Param *)own.items, own.count};
    for (const Column *column = statement->table; column->name; column++) {
        if (!takes(statement, column))
            continue;
        ParamArray values = {NEW_ARRAY(arena, Param, count), count};
        for (size_t i = 0; i < count; i++)
            values.items[i] = param_of(column, records + i * column->record_size);
        PUSH(arena, &all, as_arrays ? param_array(values) : values.items[0]);
    }
    tx_queue(tx, statement, (Params){all.items, all.count}, rows);
}

void tx_write(Tx *tx, const Statement *statement, Params params, const void *record, Rows *rows) {
    queue_write(tx, statement, params, record, 1, false, rows);
}

void tx_write_all(Tx *tx, const Statement *statement, Params params, const void *records, size_t count) {
    if (count > 0)
        queue_write(tx, statement, params, records, count, true, NULL);
}

void *record_copy(Arena *arena, const Column *table, const void *record) {
    char *copy = arena_alloc(arena, 1, table->record_size);
    for (const Column *column = table; column->name; column++) {
        const void *from = (const char *)record + column->offset;
        void *to = copy + column->offset;
        if (column->on_request)
            continue;
        if (column->type == COLUMN_TEXT)
            *(const char **)to = text_copy(arena, *(const char *const *)from);
        else if (column->type == COLUMN_TEXTS)
            *(Texts *)to = texts_copy(arena, *(const Texts *)from);
        else if (column->type == COLUMN_BYTES && ((const Bytes *)from)->data)
            *(Bytes *)to = bytes_copy(arena, *(const Bytes *)from);
        else
            memcpy(to, from, types[column->type].size);
    }
    return copy;
}

bool needs_full_update(const Column *table, const void *before, const void *after) {
    for (const Column *column = table; column->name; column++)
        if ((column->written & (ON_UPDATE | ON_SHORT_UPDATE)) == ON_UPDATE &&
            memcmp((const char *)before + column->offset, (const char *)after + column->offset,
                   types[column->type].size) != 0)
            return true;
    return false;
}
