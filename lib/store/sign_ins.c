#include "lib/store/sign_ins.h"

STATEMENT(open_session, "SELECT session_open($1, $2, $3, $4)");
STATEMENT(find_session, "SELECT session_find($1)");
STATEMENT(take_session, "SELECT session_take($1, $2)");
STATEMENT(find_session_end, "SELECT sign_in_end($1)");

Result sign_in_open(Db *db, Hash secret, const char *kind, Hash token, int64_t lifetime_ms,
                    int64_t *expires_at) {
    AUTO_ARENA Arena *arena = arena_new();
    Rows rows;
    TRY(db_query(db, arena, NULL, &open_session, PARAMS(secret, kind, token, lifetime_ms), &rows));
    *expires_at = row_int(rows_at(&rows, 0), 0);
    return ok();
}

Result sign_in_expiry(Db *db, Hash secret, int64_t *expires_at) {
    AUTO_ARENA Arena *arena = arena_new();
    Rows rows;
    TRY(db_query(db, arena, NULL, &find_session_end, PARAMS(secret), &rows));
    *expires_at = row_int(rows_at(&rows, 0), 0);
    return ok();
}

static Result query_token(Db *db, const Statement *statement, Params params, Hash *token) {
    AUTO_ARENA Arena *arena = arena_new();
    Rows rows;
    TRY(db_query(db, arena, NULL, statement, params, &rows));
    *token = row_hash(rows_at(&rows, 0), 0);
    return ok();
}

Result sign_in_find(Db *db, Hash secret, Hash *token) {
    return query_token(db, &find_session, PARAMS(secret), token);
}

Result sign_in_take(Db *db, Hash secret, const char *kind, Hash *token) {
    return query_token(db, &take_session, PARAMS(secret, kind), token);
}
