/* Column tables: one table says how an SQL row and a plain struct correspond, for selecting, decoding,
 * inserting and updating alike. A new column is a migration, a struct member and a row of the table.
 *
 *   const Column note_columns[] = {
 *       {COLUMN(Note, id), .written = ON_INSERT},
 *       {COLUMN(Note, text), .written = ON_INSERT | ON_UPDATE},
 *       {COLUMN(Note, read_at), .sql = "now_ms()"},
 *       {0},
 *   };
 *   ROW_STATEMENT(find_note, note_columns, "SELECT {columns} FROM notes WHERE id = $1");
 *   WRITE_STATEMENT(add_note, note_columns, ON_INSERT, "INSERT INTO notes ({columns}) VALUES ({values})");
 *   WRITE_STATEMENT(edit_note, note_columns, ON_UPDATE, "UPDATE notes SET {assignments} WHERE id = $1");
 *
 *   TRY(tx_read(tx, &find_note, PARAMS(id), INTO_RECORD(&note)));
 *   tx_write(tx, &edit_note, PARAMS(id), &note, NULL);
 *
 * Only the tables' own text enters SQL; every value is a parameter. A result is matched to its table by name.
 * A result that has another name or type than its table says, or a struct of another size, aborts;
 * tests/unit/drift checks each statement for that. tx_read(), db_read() and db_execute() yield. */
#pragma once

#include "lib/store/db.h"

typedef enum {
    COLUMN_TEXT,
    COLUMN_BYTES,
    COLUMN_INT,
    COLUMN_BOOL,
    COLUMN_HASH,
    COLUMN_TEXTS,
    COLUMN_REASON, /* stored as its name; REASON_OK is NULL */
    COLUMN_ENUM,   /* stored as one of `names`; "" is NULL */
} ColumnType;

/* ON_SHORT_UPDATE marks the few columns that a table's most frequent change touches. */
enum { ON_INSERT = 1, ON_UPDATE = 2, ON_SHORT_UPDATE = 4 };

struct Column {
    const char *name;
    ColumnType type;
    size_t offset, record_size;
    unsigned written;
    bool zero_is_null;
    bool on_request;          /* a read's {columns} leaves it out; a statement that wants it names it */
    const char *sql;          /* what to select, if not the column of that name; then it is not written */
    const char *assignment;   /* what an update sets it to, if not its value, which stands here as ? */
    const char *const *names; /* of an enum */
};

// clang-format off
#define COLUMN_TYPE(value) _Generic((value), Reason: COLUMN_REASON, default: _Generic((value), \
    const char *: COLUMN_TEXT, Bytes: COLUMN_BYTES, int64_t: COLUMN_INT, bool: COLUMN_BOOL, \
    Hash: COLUMN_HASH, Texts: COLUMN_TEXTS, unsigned: COLUMN_ENUM))
// clang-format on
#define NAMED_COLUMN(name, Struct, member) \
    name, COLUMN_TYPE(((Struct *)0)->member), offsetof(Struct, member), sizeof(Struct)
#define COLUMN(Struct, member) NAMED_COLUMN(#member, Struct, member)

#define ROW_STATEMENT(name, table, sql) static const Statement name = {#name, sql, false, table}
#define ROW_SEARCH(name, table, sql) static const Statement name = {#name, sql, true, table}
/* Takes the columns that are written `when`. Their parameters follow the statement's own. For many rows:
 *   INSERT INTO notes ({columns}) SELECT {arrays} */
#define WRITE_STATEMENT(name, table, when, sql, ...) \
    static const Statement name = {#name, sql, false, table, when, __VA_ARGS__}

/* What is sent to PostgreSQL for it. */
const char *statement_sql(Arena *arena, const Statement *statement);
const Column *column_find(const Column *table, const char *name); /* NULL if there is none */

/* Where a result goes. Whatever has no row is zeroed. */
typedef struct {
    enum { READ_VALUES, READ_RECORD, READ_LIST, READ_APPENDED, READ_ANY } kind;
    void *target;
    size_t size; /* of a record; for values, how many there are */
} Into;

typedef struct {
    ColumnType type;
    void *address;
} IntoValue;

/* The first row's values, in order. For a statement with a few, which needs no table. */
#define INTO(...) \
    ((Into){READ_VALUES, (IntoValue[]){PARAMS_EXPAND(PARAMS_EACH(INTO_VALUE, __VA_ARGS__))}, \
            PARAMS_COUNT(__VA_ARGS__)})
#define INTO_VALUE(address) {COLUMN_TYPE(*(address)), (void *)(address)},
#define INTO_RECORD(record) ((Into){READ_RECORD, record, sizeof *(record)})
#define INTO_LIST(list) ((Into){READ_LIST, list, sizeof *(list)->items})
#define APPEND_TO(list) ((Into){READ_APPENDED, list, sizeof *(list)->items})
/* Whether any row was returned or changed. */
#define WHETHER_ANY(flag) ((Into){READ_ANY, (bool *){flag}})

void rows_read(const Rows *rows, Into into);
void row_read(Row row, Into record);
MUST_USE Result tx_read(Tx *tx, const Statement *statement, Params params, Into into); /* flushes */
/* As a whole transaction. `arena` may be NULL if only numbers, flags and hashes are read. */
MUST_USE Result db_read(Db *db, Arena *arena, const char *org, const Statement *statement, Params params,
                        Into into);
MUST_USE Result db_execute(Db *db, const char *org, const Statement *statement, Params params);

/* Both queue a WRITE_STATEMENT. The second is for many rows, and does nothing if `count` is 0. */
void tx_write(Tx *tx, const Statement *statement, Params params, const void *record, Rows *rows);
void tx_write_all(Tx *tx, const Statement *statement, Params params, const void *records, size_t count);
/* Of the members that a plain read fills; the others are zero. */
void *record_copy(Arena *arena, const Column *table, const void *record);
/* Whether a short update would leave a change unwritten. Texts count by address, so it errs towards yes. */
bool needs_full_update(const Column *table, const void *before, const void *after);
