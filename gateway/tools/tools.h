/* The gateway's side of the credential proxy: the state that every call shares, and one call in progress.
 *
 * A secret is stored and cached only sealed, and bound to its org, specialist or person, name, version and
 * origins. It is opened for one call to those origins, into memory that is wiped when the call ends. A write
 * that has an idempotency key is sent only by the op that holds the key. What takes a ToolWork may yield, as
 * do vault_seal() and vault_rekey(). */
#pragma once

#include "gateway/frame/cache.h"
#include "gateway/ops/permit.h"
#include "lib/base/map.h"
#include "lib/store/secrets.h"
#include "lib/store/tool_calls.h"
#include "proxy/keyring.h"
#include "proxy/vendor.h"

typedef struct {
    const char *key_source;
    const char *authorities_file;

    Gateway *gateway;
    HttpClient *client;
    Keyring *keyring; /* NULL without a key source */
    Hash key_stamp;   /* of the key file, when it was last read */
    Map *lanes;       /* by org and limit, while calls are in them */
    Cache *secrets;   /* a StoredSecret, by org, specialist, name and person, at the org's secrets version */
    struct McpSessions *mcp_sessions;
} ToolService;

extern const Service tools_service;
/* An Executor's `execute`. */
void tool_execute(Gateway *gateway, Permit *permit, Arena *arena, Outcome *outcome);

typedef struct ToolFiles ToolFiles;

typedef struct ToolWork ToolWork;
/* Takes the call to where it goes, in place of the gateway's own client, once it has its key and its lane. */
typedef Result ToolCarrier(ToolWork *work, Outcome *outcome, VendorOutcome *called);
void tool_execute_by(Gateway *gateway, Permit *permit, Arena *arena, ToolCarrier *carrier, Outcome *outcome);

struct ToolWork {
    ToolCarrier *carrier; /* may be NULL */
    ToolService *service;
    Db *db;
    Arena *arena;
    const char *org;
    Permit *permit;
    const PermitTerms *terms;
    Call call;
    HttpCancel cancel;
    VendorContext vendor;
    const char *account; /* the person whose own secret the tool uses, or NULL; see vault_choose_account() */
    StoredSecret secret;
    ToolFiles *files;        /* NULL unless the call sends or keeps one */
    const char *connect_url; /* see vault_ask_to_connect() */
    Json *details;           /* of the finishing event */
    /* Of a keyed write; set by once_claim(). */
    Hash input_hash;
    int64_t refusals;
};

void tool_work_begin(Gateway *gateway, const PermitTerms *terms, Arena *arena, ToolWork *work);
/* Makes the outcome's result and details of the reply, and gives the call's verdict. */
MUST_USE Result tool_keep_reply(ToolWork *work, Result verdict, VendorOutcome *called, Outcome *outcome);

/* vault.c. The key file is read again whenever it has changed. */

MUST_USE Result vault_load_keys(ToolService *service);
/* Under the key in use, which stays so until `tx` ends. */
MUST_USE Result vault_seal(ToolService *service, Tx *tx, Bytes binding, Bytes plain, Sealed *sealed);
MUST_USE Result vault_open(ToolService *service, Arena *arena, Sealed sealed, Bytes binding,
                           const Secret **plain);
Bytes secret_binding(Arena *arena, const char *org, const StoredSecret *secret);
Bytes token_binding(Arena *arena, const char *org, Hash id);
/* A per-person tool acts as the run's verified person, or not at all. */
MUST_USE Result vault_choose_account(ToolWork *work);
/* Opens the tool's secret for the run, if it was set for the tool's origins. */
MUST_USE Result vault_equip(ToolWork *work);

/* accounts.c: changing a secret, who may, and what an agent is told when one is missing. */

/* Makes `value` the next version of the secret with this name, origins, and specialist or person, and fills
 * in the rest. The event commits with it. */
MUST_USE Result secret_save(ToolService *service, Tx *tx, Actor actor, StoredSecret *secret, Bytes value,
                            bool *existed);
void secret_record(Tx *tx, Actor actor, const char *type, const StoredSecret *secret);
/* Who may change their own secrets. An auditor changes nothing. */
enum { ALLOW_OWNERS = ALLOW_PEOPLE & ~ALLOW_AUDITOR };
/* forbidden unless the caller is an admin, or the person with this key. NULL stands for the org. */
MUST_USE Result secret_check_owner(const Request *request, const char *person);
/* The dashboard's page for connecting it. The link grants nothing. `person` may be NULL. */
const char *account_link(const Gateway *gateway, Arena *arena, const char *org, const char *name,
                         const char *person);
/* secret_unavailable: "The secret NAME [of PERSON] `why`", and where to connect, which the result has too. */
MUST_USE Result vault_ask_to_connect(ToolWork *work, const char *why);
/* secret_unavailable, for a secret that is not set, or if `origin` is given, not set for that. */
MUST_USE Result secret_lacking(ToolWork *work, const char *origin);

/* rekey.c */
typedef struct {
    const char *key_id;
    int64_t secrets;
    int64_t tokens;
    Texts unopened; /* "org/name" of secrets that stay under an older key */
} Resealing;
/* Makes the newest key the one in use, and seals everything of every org under it. */
MUST_USE Result vault_rekey(ToolService *service, Arena *arena, Actor actor, Resealing *done);

/* tokens.c: a VendorContext's `token`, for a ToolWork. */
MUST_USE Result tool_token(void *context, const char *refused, const char **access_token);

/* files.c. The first finds the files that were decided on, and gives the vendor's context its FileStore. The
 * second makes an artifact of a reply that is a file, and a change to the workspace if it is to be saved. */
MUST_USE Result tool_files_begin(ToolWork *work);
void tool_files_end(ToolWork *work, const VendorOutcome *called, Outcome *outcome);

/* redirects.c: a VendorContext's `check_redirect`. */
MUST_USE Result tool_check_redirect(void *context, const Url *url);

/* pacing.c: a VendorContext's `admit`, and the limit on calls at once. */
MUST_USE Result tool_admit(void *context);
typedef struct Lane Lane;
MUST_USE Result lane_enter(ToolWork *work, Lane **lane);
void lane_leave(Lane **lane); /* NULL is fine */

/* mcp_sessions.c: vendor_call() for a remote MCP server's tool, in the run's session with that server. */
void mcp_sessions_start(ToolService *service);
MUST_USE Result mcp_call_in_session(ToolWork *work, VendorOutcome *called);

/* metering.c: vendor_call() for a model call, under its chain's budget. Adds its tokens to the details. */
MUST_USE Result metered_call(ToolWork *work, VendorOutcome *called);

/* once.c. If an earlier op made this write already, the replay has the result to give in place of another. */
typedef struct {
    Json *result;
    Json *audit_keys;
} Replay;
MUST_USE Result once_claim(ToolWork *work, KeyClaim *claim, Replay *replay);
/* {call.id}: the same for the same key and input until the vendor refuses them, and otherwise the op's alone.
 */
const char *once_request_id(const ToolWork *work);
