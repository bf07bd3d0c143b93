/* Whether two names are one person. Pure.
 *
 * Most names are chosen by people: an e-mail address, a login. Someone whose OpenID provider vouches for no
 * such name is known only by their account there, ISSUER#SUBJECT, which says nothing of who they are
 * elsewhere. */
#pragma once

#include "lib/base/result.h"
#include "lib/base/text.h"

typedef struct {
    const char *name;
    /* From a sign-in: the account, and what else the provider calls them. These may be unverified, so they
     * can show that two names are one person, but only the account can show that they are two. */
    Texts aliases;
} PersonNames;

typedef enum { NAMES_UNMATCHED, NAMES_SAME, NAMES_DIFFERENT } NamesVerdict;

const char *account_name(Arena *arena, const char *issuer, const char *subject);
bool name_is_account(const char *name);
/* Letter case, Unicode's equivalent spellings, invisible characters and surrounding spaces are ignored. */
bool names_equal(const char *left, const char *right);
/* What a person's runs and secrets are filed under: the same for names that differ only in letter case,
 * in how accents are encoded, or in surrounding spaces. That is stricter than names_equal(), since a
 * lookalike must not open another's accounts. An account keeps its spelling, since a provider may have two
 * that differ only in case. NULL for a name that is not UTF-8, has a control character, or has nothing
 * visible. */
const char *person_key(Arena *arena, const char *name);
/* False if either is NULL. */
bool name_has_key(const char *name, const char *key);
/* person_key() of a name that a caller gave as `what`, or invalid_request. No name gives no key. */
MUST_USE Result person_key_of(Arena *arena, const char *what, const char *name, const char **key);
/* Unmatched when one is known only by an account, and the other has none at that provider. */
NamesVerdict names_compare(PersonNames left, PersonNames right);
