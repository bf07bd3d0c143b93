#include "lib/store/row_json.h"

#include "lib/base/clock.h"

static Json *cell_json(Arena *arena, Row row, size_t column, FieldType type) {
    switch (type) {
    case FIELD_INT:
        return json_new_int(arena, row_int(row, column));
    case FIELD_BOOL:
        return json_new_bool(arena, row_bool(row, column));
    case FIELD_TIME:
        return row_int(row, column) ? json_new_text(arena, time_text(row_int(row, column)).text) : NULL;
    case FIELD_HASH:
        return json_new_text(arena, hash_text(row_hash(row, column)).text);
    case FIELD_TEXTS:
        return json_new_texts(arena, row_texts(row, column));
    default:
        return json_new_text(arena, row_text(row, column));
    }
}

static Json *row_json(Row row, size_t columns, const Shape *shape) {
    Json *object = json_new_object(row.rows->arena);
    for (size_t i = 0; i < columns && shape->fields[i].name; i++)
        if (!row_null(row, i))
            json_set(object, shape->fields[i].name, cell_json(object->arena, row, i, shape->fields[i].type));
    return object;
}

Result db_list(Db *db, const char *org, const Statement *statement, Params params, const Shape *shape,
               Json *array) {
    Rows rows;
    TRY(db_query(db, array->arena, org, statement, params, &rows));
    FOR_EACH_ROW(row, &rows) {
        json_append(array, row_json(row, rows.width, shape));
    }
    return ok();
}

void page_add(ListPage *page, const Json *row, RowPlace place) {
    json_append(page->rows, row);
    PUSH(page->arena, &page->places, place);
}

ListPage page_of_one(Arena *arena, const char *org) {
    return (ListPage){.org = org, .wanted = 1, .arena = arena, .rows = json_new_array(arena)};
}

Result db_list_page(Db *db, const Statement *statement, Params params, const Shape *shape, ListPage *page) {
    Rows rows;
    TRY(db_query(db, page->arena, page->org, statement, params, &rows));
    FOR_EACH_ROW(row, &rows) {
        const char *cursor = text_format(page->arena, "%s/%s", page->org, row_text(row, rows.width - 1));
        page_add(page, row_json(row, rows.width - 1, shape), (RowPlace){.cursor = cursor});
    }
    return ok();
}
