/* The gateway's frame: its shared state, the services that live in it, and the routes that it serves.
 * gateway/routes/NAME.c defines `const Route NAME_routes[]`, which the build finds. A feature defines its
 * Service in its own folder, and gateway/daemon/parts.c lists it.
 *
 * A handler runs only after its caller has been admitted as the route's columns say, and its query and body
 * have been decoded by the route's tables. It can answer only with a problem, or with a status and a kind of
 * body that the route declares.
 */
#pragma once

#include "gateway/frame/caller.h"
#include "gateway/frame/shares.h"
#include "lib/base/budget.h"
#include "lib/base/flags.h"
#include "lib/net/server.h"
#include "lib/store/row_json.h"
#include "lib/wire/sizes.h"

typedef struct Service Service;

typedef struct {
    Arena *arena; /* lasts as long as the gateway */
    Loop *loop;
    Db *db;
    const char *id;                  /* random, for this process */
    const char *environment;         /* "development", "staging" or "production" */
    TlsFiles tls;                    /* our certificate, and the authorities of runners and workers */
    int64_t tls_generation;          /* grows each time `tls` is reloaded */
    int people_port;                 /* once the listeners are open */
    const char *public_url;          /* --public-url; see gateway_public_url() */
    SizeLimits limits;               /* once the services have started */
    Budget *budget;                  /* of memory; the same */
    bool logs_requests;              /* and the end of each attempt */
    Shares requests;                 /* of runners and people, that are being handled */
    const Service *const *services;  /* in the order in which they start; ends with NULL */
    void **states;                   /* one for each service; see gateway_state() */
    HttpServer *machine, *people;    /* the listeners, once open */
    struct Metrics *metrics;         /* see metrics.h */
    struct Credentials *credentials; /* see credentials.h */
    /* See gateway/ops/driver.h. */
    const struct Driver *(*driver_for)(OpKind kind);
} Gateway;

/* Every state is allocated, zeroed and filled from its flags before any service starts. */
struct Service {
    const char *name;
    size_t state_size;
    const Flag *flags; /* more flags for capgate-gateway, with offsets into the state */
    /* Before the listeners open, outside any task. Spawn background tasks here. */
    Result (*start)(Gateway *gateway, void *state);
    /* After the loop has drained, for each service that started; `db` is still open. */
    void (*stop)(Gateway *gateway, void *state);
    /* For /readyz, which anyone may read: add members to `report`. A failure makes the gateway not ready. */
    Result (*readiness)(Gateway *gateway, void *state, Json *report);
    /* Just before /metrics is written: set gauges here. It must not wait. */
    void (*measure)(Gateway *gateway, void *state);
};

void *gateway_state(const Gateway *gateway, const Service *service);
/* Where people reach the dashboard, with no final slash. */
const char *gateway_public_url(const Gateway *gateway, Arena *arena);

typedef enum { MACHINE_LISTENER = 1, PEOPLE_LISTENER = 2, BOTH_LISTENERS = 3 } Listener;

/* Which orgs a person's request is about. A runner's is always about its own, and a worker's about none. */
typedef enum {
    ONE_ORG,   /* `org`: from ?org=, or the only one the person has */
    MANY_ORGS, /* `orgs`: from ?org=, or each in which the person's role may use the route */
    NO_ORG,    /* an allowed role in any org gets in; the handler checks that it is the right org */
    /* `org` is the system org, and the caller needs an allowed role in every org. */
    WHOLE_DEPLOYMENT,
} OrgScope;

typedef struct Request Request;

/* Runs in a task. A failure becomes an RFC 9457 problem, and success without a reply a 204. */
typedef Result RouteHandler(Request *request);
/* Gives page_add() the next rows of page->org, in the list's order; see paging.h. */
typedef Result OrgLister(Request *request, ListPage *page);

typedef enum {
    PAGE_WHOLE,     /* every row of every org, with no cursor */
    PAGE_ASCENDING, /* by RowPlace, over all the orgs */
    PAGE_DESCENDING,
    PAGE_BY_ORG, /* one org's rows after another's; cursors are "ORG/TIME/KEY" */
} PageOrder;

/* All that there is to know of a route: schemas/openapi.json is made from these. A table ends with {0}.
 *
 *   {ON_PEOPLE("POST", "/v1/holds"), .allowed = ALLOW_ADMIN, .handler = place_hold, .body = &order_shape,
 *    .status = 201, .reply = &hold_shape, .summary = "Keep a run from erasure."} */
typedef struct {
    Listener listener;
    const char *method;
    const char *path; /* "{name}" matches one segment, and a last "{name...}" the rest. Literals win */
    const char *summary;

    uint32_t allowed; /* ALLOW_* bits. An admin may use every route of the people listener */
    OrgScope scope;
    /* The handler checks for revocation in its own transaction, so the frame saves that round trip. */
    bool checks_revocation;
    bool admits_lapsed; /* a runner whose certificate has ended within the renewal grace */
    bool stops_work;    /* so it is served even if the caller has its whole share of requests in progress */

    const Shape *query; /* if given, it is decoded first; of text, int, bool, time, hash and enum fields */
    const Shape *body;  /* the same for the body; an empty one counts as {} */
    const Shape *reads; /* what a handler that reads JSON for itself expects, */
    const char *upload; /* or the media type of any other body */

    RouteHandler *handler; /* without one, reply_list() answers */
    OrgLister *list;
    PageOrder order;

    const Shape *reply;     /* of a JSON reply, */
    const char *media_type; /* or that of any other, which may be ANY_MEDIA_TYPE */
    int status;             /* by default 200, or 204 if there is neither */
    int other_status;       /* a second one that is not a problem */
} Route;

#define ON_PEOPLE(verb, pattern) .listener = PEOPLE_LISTENER, .method = (verb), .path = (pattern)
#define ON_MACHINE(verb, pattern) .listener = MACHINE_LISTENER, .method = (verb), .path = (pattern)
#define ON_BOTH(verb, pattern) .listener = BOTH_LISTENERS, .method = (verb), .path = (pattern)
#define BYTES_MEDIA_TYPE "application/octet-stream"
#define ANY_MEDIA_TYPE "*/*"
/* A reply that is only a list, and one that is a page of it. */
#define LIST_OF(member, row) (&(const Shape)DOCUMENT(NULL, HAS(OBJECTS, member, .shape = (row))))
#define PAGE_OF(member, row) \
    (&(const Shape)DOCUMENT(NULL, HAS(OBJECTS, member, .shape = (row)), MAY_HAVE(TEXT, "nextCursor")))

int route_status(const Route *route);

#define ROUTE_PARAMETERS_MAX 4

struct Request {
    Gateway *gateway;
    Db *db;
    Arena *arena;
    HttpRequest *http;
    const Route *route;
    Caller caller;
    MemoryClaim *claim; /* on the memory for its body and its reply; see claims.h */
    const char *id;     /* its X-Request-Id, and its correlation id in the log */
    const char *org;
    Texts orgs;  /* just `org`, unless the scope is MANY_ORGS */
    void *body;  /* the struct of route->body */
    void *query; /* the struct of route->query */
    const char *parameters[ROUTE_PARAMETERS_MAX];
};

/* A "{name}" of the route's path, decoded: valid UTF-8 without NUL. */
const char *request_parameter(const Request *request, const char *name);
/* A transaction in the request's org. */
Tx *request_tx(const Request *request);

/* The ways to answer; none of them yields. Each fails with internal_error, and sends nothing, unless the
 * route declares the status and the table or media type. A GET's JSON is also refused if there is no memory
 * to keep it for a slow client. */
MUST_USE Result reply_shape(Request *request, int status, const Shape *shape, const void *value);
MUST_USE Result reply_json(Request *request, int status, const Json *body); /* as its table describes */
/* For text that this shape wrote earlier. With `refusable`, lack of memory fails it whatever the method. */
MUST_USE Result reply_encoded(Request *request, const Shape *shape, Bytes json, bool refusable);
/* `media_type` is NULL if there is no body. */
MUST_USE Result reply_bytes(Request *request, int status, const char *media_type, Bytes body);
/* Begins a body of the route's media type; see http_stream_begin(). */
MUST_USE Result reply_stream(Request *request, int64_t size);
/* For a LIST_OF() reply. */
MUST_USE Result reply_rows(Request *request, int status, const Json *rows);
/* An object in the rows' arena, which holds them under the name that the route's reply gives its list. */
Json *reply_around(const Request *request, const Json *rows);

typedef LIST(const Route *) Routes;
