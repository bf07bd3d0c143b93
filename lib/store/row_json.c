#include "lib/store/row_json.h"

static Json *row_json(Row row, const Cell *cells) {
    Arena *arena = row.rows->arena;
    Json *object = json_new_object(arena);
    for (size_t i = 0; cells[i].name; i++) {
        const char *name = cells[i].name;
        if (row_null(row, i))
            continue;
        switch (cells[i].kind) {
        case CELL_TEXT:
            json_set_text(object, name, row_text(row, i));
            break;
        case CELL_INT:
            json_set_int(object, name, row_int(row, i));
            break;
        case CELL_BOOL:
            json_set_bool(object, name, row_bool(row, i));
            break;
        case CELL_TIME:
            json_set_time(object, name, row_int(row, i));
            break;
        case CELL_HASH:
            json_set_hash(object, name, row_hash(row, i));
            break;
        case CELL_TEXTS:
            json_set(object, name, json_new_texts(arena, row_texts(row, i)));
            break;
        }
    }
    return object;
}

Result db_list(Db *db, const char *org, const Statement *statement, Params params, const Cell *cells,
               Json *array) {
    Rows rows;
    TRY(db_query(db, array->arena, org, statement, params, &rows));
    FOR_EACH_ROW(row, &rows)
    json_append(array, row_json(row, cells));
    return ok();
}

void page_add(ListPage *page, Json *rows, const Json *row, RowPlace place) {
    json_append(rows, row);
    PUSH(rows->arena, &page->places, place);
}

Result db_list_page(Db *db, const char *org, const Statement *statement, Params params, const Cell *cells,
                    ListPage *page, Json *array) {
    size_t place = 0;
    while (cells[place].name)
        place++;
    Rows rows;
    TRY(db_query(db, array->arena, org, statement, params, &rows));
    FOR_EACH_ROW(row, &rows) {
        const char *cursor = text_format(array->arena, "%s/%s", org, row_text(row, place));
        page_add(page, array, row_json(row, cells), (RowPlace){.cursor = cursor});
    }
    return ok();
}
