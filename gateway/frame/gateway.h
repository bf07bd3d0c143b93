/* The gateway's frame: its shared state, the services that live in it, and the routes that it serves.
 * gateway/routes/NAME.c defines `const Route NAME_routes[]`, which the build finds. A feature defines its
 * Service in its own folder, and gateway/daemon/parts.c lists it. */
#pragma once

#include "gateway/frame/caller.h"
#include "gateway/frame/shares.h"
#include "lib/base/budget.h"
#include "lib/base/flags.h"
#include "lib/net/server.h"
#include "lib/store/db.h"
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
    SizeLimits limits;               /* once the services have started */
    Budget *budget;                  /* of memory; the same */
    bool logs_requests;              /* and the end of each attempt */
    Shares requests;                 /* of runners and people, that are being handled */
    const Service *const *services;  /* in the order in which they start; ends with NULL */
    void **states;                   /* one for each service; see gateway_state() */
    HttpServer *servers[2];          /* the machine listener and the people listener, once open */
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

typedef enum { MACHINE_LISTENER = 1, PEOPLE_LISTENER = 2, BOTH_LISTENERS = 3 } Listener;

/* Which orgs a person's request is about. A runner's is always about its own, and a worker's about none. */
typedef enum {
    ONE_ORG,   /* `org`: from ?org=, or the only one the person has */
    MANY_ORGS, /* `orgs`: from ?org=, or each in which the person's role may use the route */
    NO_ORG,    /* an allowed role in any org gets in; the handler checks that it is the right org */
} OrgScope;

typedef struct Request Request;

/* Runs in a task. A failure becomes an RFC 9457 problem, and success without a reply a 204. */
typedef Result RouteHandler(Request *request);

/* {PEOPLE_LISTENER, "POST", "/v1/runs/{run}/cancel", ALLOW_OPS, cancel, "End a run.", .body = &cancel_shape}
 * A table ends with {0}. */
typedef struct {
    Listener listener;
    const char *method;
    const char *path; /* "{name}" matches one segment, and a last "{name...}" the rest. Literals win */
    uint32_t allowed; /* ALLOW_* bits. An admin may use every route of the people listener */
    RouteHandler *handler;
    const char *summary;
    const Shape *body;  /* if given, the body is read and decoded first; an empty one counts as {} */
    const Shape *query; /* the same for the query, of text, int, bool, time, hash and enum fields */
    OrgScope scope;
    /* The handler calls revocation_of() in its own transaction, so the frame saves a runner's round trip. */
    bool checks_revocation;
    bool admits_lapsed; /* a runner whose certificate has ended within the renewal grace */
} Route;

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

/* A handler can end with `return reply_json(...)`. They fail only for a GET whose reply finds no memory. */
MUST_USE Result reply_json(Request *request, int status, const Json *body);
MUST_USE Result reply_encoded(Request *request, int status, Bytes json);
MUST_USE Result reply_shape(Request *request, int status, const Shape *shape, const void *value);

typedef LIST(const Route *) Routes;
