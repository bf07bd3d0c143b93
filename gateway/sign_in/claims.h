/* What an OpenID provider says of someone, read as names and groups. Pure. */
#pragma once

#include "gateway/auth/names.h"
#include "gateway/sign_in/sign_in.h"

typedef struct {
    const Json *id_token;  /* checked already */
    const Json *user_info; /* NULL unless it was read; about the same subject */
} Claims;

/* Whether the ID token has both the name and the groups. A provider may keep either for UserInfo. */
bool claims_suffice(const SignIn *sign_in, const Json *id_token);
/* Without --oidc-name-claim, someone who has no verified address is named by their account. With it, this
 * fails with forbidden if the claim is missing or unfit. */
MUST_USE Result claims_names(Arena *arena, const SignIn *sign_in, Claims claims, PersonNames *person);
/* Fails with forbidden, saying why, if the provider sent no list of groups. */
MUST_USE Result claims_groups(Arena *arena, const SignIn *sign_in, Claims claims, Texts *groups);
