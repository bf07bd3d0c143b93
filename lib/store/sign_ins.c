#include "lib/store/sign_ins.h"

#include "lib/store/columns.h"

STATEMENT(open_session, "SELECT session_open($1, $2, $3, $4)");
STATEMENT(find_session, "SELECT session_find($1)");
STATEMENT(take_session, "SELECT session_take($1, $2)");
STATEMENT(find_session_end, "SELECT sign_in_end($1)");

Result sign_in_open(Db *db, Hash secret, const char *kind, Hash token, int64_t lifetime_ms,
                    int64_t *expires_at) {
    return db_read(db, NULL, NULL, &open_session, PARAMS(secret, kind, token, lifetime_ms), INTO(expires_at));
}

Result sign_in_expiry(Db *db, Hash secret, int64_t *expires_at) {
    return db_read(db, NULL, NULL, &find_session_end, PARAMS(secret), INTO(expires_at));
}

Result sign_in_find(Db *db, Hash secret, Hash *token) {
    return db_read(db, NULL, NULL, &find_session, PARAMS(secret), INTO(token));
}

Result sign_in_take(Db *db, Hash secret, const char *kind, Hash *token) {
    return db_read(db, NULL, NULL, &take_session, PARAMS(secret, kind), INTO(token));
}
