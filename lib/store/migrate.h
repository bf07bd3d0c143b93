/* Applies migrations/, and tells whether a database is one that this build may serve. */
#pragma once

#include "lib/store/db.h"

/* Applies what is missing, all or nothing, and lists it. Safe to repeat and to run from two hosts at once.
 * The login must own the database and be able to create roles. */
MUST_USE Result migrate_apply(Db *db, Arena *arena, Texts *applied);
/* What migrate_apply() would apply. schema_mismatch if the database is newer, or had other migrations. */
MUST_USE Result migrate_missing(Db *db, Arena *arena, Texts *missing);
/* Sets the password of the login capgate_gateway. Only its SCRAM verifier reaches the server. */
MUST_USE Result migrate_set_gateway_password(Db *db, const Secret *password);

/* For a gateway's start: schema_mismatch unless the schema is exactly this build's, and forbidden if the
 * login could get round row-level security. */
MUST_USE Result migrate_check_gateway(Db *db);
