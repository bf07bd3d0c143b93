#include "cli/first_admin.h"

#include "gateway/auth/founding.h"

Result first_admin_token(Cli *cli, const FirstAdmin *options, const char *person, const char **token) {
    AUTO_SECRET Secret *password = NULL;
    if (options->password_file)
        TRY(secret_read(options->password_file, &password));
    Db *db = NULL;
    TRY(db_open(cli->loop, &(DbOptions){options->database_url, password}, &db));
    Secret *made = NULL;
    Result result = founding_create_admin_token(db, cli->arena, person, options->lifetime_ms, &made);
    db_close(db);
    TRY(result);
    *token = secret_reveal(made).data;
    return ok();
}
