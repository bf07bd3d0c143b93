/* What is said about a sandbox's link. Its egress process holds no key, so it asks the worker, which adds the
 * op's grant and asks a gateway. Each ask has a socket of its own, sent in a LINK_OPEN frame; on it go one
 * ask and its answers, as frames. Between worker and gateway the same are parcels, an ask's parts after the
 * grant.
 *
 * A process session has one link for its whole life. Its asks go under the grant that opened it, and the
 * parcel's last part is the id of the step that is running, if any. */
#pragma once

#include "lib/base/clock.h"
#include "lib/wire/report.h"

#define LINK_PORT 3128
#define LINK_TOKEN_PREFIX "capgate_op_"
/* How long, in all, an op's clock may stand while its calls wait for people. */
#define LINK_PAUSE_MAX_MS HOUR_MS
#define LINK_CONNECTIONS_MAX 256
#define LINK_CALLS_MAX 32
#define LINK_MCP_CALLS_MAX 64 /* besides those */
#define LINK_BODY_MAX ((size_t)(8 * MIB))
#define LINK_MESSAGE_MAX (LINK_BODY_MAX + MIB)

typedef enum {
    LINK_OPEN = 100, /* [what the last LINK_REVIEW named] */

    /* Asks. */
    LINK_CALL, /* [LinkCall, the body]: answered by LINK_HEAD, any number of LINK_DATA, and LINK_END */
    LINK_DESTINATIONS, /* [Destinations]: answered by LINK_VERDICTS */

    /* Answers. */
    LINK_PING,
    LINK_WAITING, /* for a person, until LINK_WORKING */
    LINK_WORKING,
    LINK_HEAD, /* [LinkReply] */
    LINK_DATA,
    LINK_END,
    LINK_VERDICTS, /* [Destinations], each with a reason and message if it is refused */
    LINK_FAILED,   /* [a reason's name, a message] */

    /* From the supervisor to the egress process. */
    LINK_REVIEW, /* [the Hash of the grant of the step that now runs, or nothing], with a pipe for one byte
                    once every open connection has been decided again */
    LINK_REVIEW_APPROVED, /* the same for a step that a person approved, whose session is otherwise frozen */
    LINK_LOOPBACK, /* a socket that listens inside the sandbox, at a port of its loopback that is allowed */

    LINK_MCP, /* an ask like LINK_CALL, to /mcp. On an agent's link its runner answers; see agent.h */
} LinkMessage;

/* A request to the link's base URL. */
typedef struct {
    const char *method;
    const char *target; /* path and query, exactly as sent */
    TextPairs headers;  /* names in lower case, each once */
} LinkCall;
extern const Shape link_call_shape;

typedef struct {
    int64_t status;
    TextPairs headers;
    const char *denied; /* the reason, if the call was denied */
    const char *message;
} LinkReply;
extern const Shape link_reply_shape;

typedef struct {
    const char *host;
    int64_t port;
    const char *reason; /* in an ask: the egress process refused it, and that is only to be recorded */
    const char *message;
} Destination;

typedef struct {
    LIST(Destination) list;
    bool open; /* these were allowed before: only a refusal is recorded */
} Destinations;
extern const Shape destinations_shape;

/* What a supervisor starts an egress process with. */
enum { EGRESS_LISTENER_FD = 3, EGRESS_WORKER_FD, EGRESS_REFUSALS_FD, EGRESS_SETUP_FD, EGRESS_FIRST_FREE_FD };

typedef struct {
    const char *address; /* the listener's */
    const char *token;
    NetworkMode network;
    Texts allowed_domains;
    Texts allowed_address_ranges;
    bool lasting;         /* a session's: each step may be refused as often as an op */
    Texts model_profiles; /* an agent's: calls to these have places of their own */
} EgressSetup;
extern const Shape egress_setup_shape;

/* Written to EGRESS_REFUSALS_FD, at most VIOLATIONS_MAX times for an op or step. Fixed in size, so there is
 * nothing to parse. */
typedef struct {
    int64_t reason;
    char name[264];
    char message[512];
} EgressRefusal;

/* Whether the grant is a step of a process session, whose link outlasts it. */
bool grant_in_process_session(const Grant *grant);
