/* Connected accounts. A connection is a secret whose sealed value is a ConsentTerms, with one row of tokens.
 *
 * - A consent is finished only by the sign-in that began it, once, and only for that person's own account, or
 *   by an admin for the org's. Any gateway can finish it.
 * - Its tokens go only to the token endpoint that issued them and to the origins of the tools that named the
 *   secret then.
 * - A grant that the vendor has refused is marked. If the token endpoint said so, it is used no more until
 * its account is connected again.
 *
 * All that returns a Result yields. */
#pragma once

#include "gateway/tools/tools.h"
#include "lib/store/consents.h"
#include "proxy/consent.h"

#define CONSENT_CALLBACK_PATH "/v1/oauth/callback"

typedef struct {
    const char *client_metadata_url; /* or NULL */
    Gateway *gateway;
} ConnectionService;
extern const Service connections_service;

/* consents.c: connecting. */

/* An account that published tools would use. */
typedef struct {
    StoredSecret secret; /* its name, specialist, person and origins */
    const Tool *tool;    /* any of them: they agree on the vendor and the client */
    const char *scope;   /* all that they name */
} Account;

/* Without `person`, it is the org's if a tool uses that and the caller is an admin, and otherwise the
 * caller's. */
MUST_USE Result account_find(const Request *request, const char *name, const char *person, Account *account);
const char *consent_redirect_uri(const Gateway *gateway, Arena *arena);
/* Says where to send the caller's browser. */
MUST_USE Result consent_begin(const Request *request, const Account *account, const char **url);
MUST_USE Result consent_finish(const Request *request, const ConsentAnswer *answer, StoredSecret *secret);

/* connections.c: using one, and ending it. */

/* Opens any secret as text, which is wiped with the arena. */
MUST_USE Result secret_open_text(ToolService *service, Arena *arena, const char *org,
                                 const StoredSecret *secret, const char **text);
MUST_USE Result connection_terms(ToolService *service, Arena *arena, const char *org,
                                 const StoredSecret *secret, ConsentTerms *terms);
/* Fills in the secret of a client that a definition names, as the org has it now. */
MUST_USE Result connection_load_client(ToolService *service, Arena *arena, const char *org,
                                       ConsentTerms *terms);
/* Equips the call, if work->secret is a connection that suits the tool. */
MUST_USE Result connection_equip(ToolWork *work);
/* The vendor has taken the call's token, so the connection stands even if it was marked as revoked. */
MUST_USE Result connection_note_accepted(const ToolWork *work);
/* With its event and notice. `why` is one of our own words. */
MUST_USE Result connection_mark_revoked(Tx *tx, const StoredSecret *secret, const char *why);
/* So that the next consent registers another client. */
MUST_USE Result registration_mark_revoked(Tx *tx, const char *name, int64_t version);

/* What is needed to give a grant back once its secret is erased. */
typedef struct {
    StoredSecret secret;
    ConsentTerms terms;
    OauthToken token;
    Result opened;
} HeldGrant;
/* Never keeps a secret from being erased: a grant that does not open only says so in `opened`. */
MUST_USE Result connection_hold(const Request *request, const StoredSecret *which, HeldGrant *held);
/* Does nothing for a pasted secret. An event says how it went. */
MUST_USE Result connection_give_back(const Request *request, const HeldGrant *held);

/* tokens.c */

Hash connection_token_id(Arena *arena, const char *org, const StoredSecret *secret);
/* Seals the token as the next generation of `stored`, and ends the lease. */
MUST_USE Result token_save(ToolService *service, Tx *tx, StoredOauthToken stored, const OauthToken *token);
/* Leaves alone what `stored` does not hold. */
MUST_USE Result token_open(ToolService *service, Arena *arena, const char *org,
                           const StoredOauthToken *stored, OauthToken *token);
