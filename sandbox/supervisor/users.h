/* The host uids that sandboxes run as. One uid, the keeper, owns runs' files on disk. Under root each sandbox
 * has a uid to itself, and sees those files as its own through an id-mapped mount. */
#pragma once

#include "sandbox/supervisor/mounts.h"

#define USERS_PER_SUPERVISOR 4096

typedef struct {
    uid_t uid;
    bool taken;       /* until nothing of its sandbox remains */
    BindOptions view; /* shows the keeper's files as this user's, read-only */
} User;

typedef struct {
    uid_t keeper;
    bool distinct; /* otherwise every sandbox runs as the keeper */
    uid_t first;
    int claim; /* keeps other supervisors on this host off the same uids */
    User *all;
} Users;

void users_open(Arena *arena, uid_t first_uid, Users *users);
MUST_USE Result users_take(Users *users, User **user);
