/* Bare HTTP calls to a stack's gateway, as a person or a machine, on a connection that stays open. */
#pragma once

#include "certs/authority.h"
#include "lib/net/client.h"
#include "tests/support/stack.h"

typedef struct {
    HttpClient *client;
    const char *url;
    const char *org;       /* added as ?org= unless the path has one; NULL for machines */
    const char *token;     /* people */
    const char *id;        /* of the token or the runner */
    Credential credential; /* machines, as is the rest */
    Json *enrolment;
} Visitor;

typedef struct {
    int status; /* 0 if the connection failed */
    const char *text;
    Json *json;
} Answer;

/* With this token, or with none for NULL. */
Visitor *visitor_person(const Stack *stack, const char *token);
Visitor *visitor_admin(const Stack *stack);
/* With a new token that has this role in the stack's org alone. */
Visitor *visitor_as(const Stack *stack, const char *role);
/* With this certificate, or with none for a zeroed one. */
Visitor *visitor_machine(const Stack *stack, Credential credential);
/* A runner of the org's newest build that has enrolled with a new token, and has not registered. */
Visitor *visitor_runner(const Stack *stack);
/* The same from a bootstrap token; its `enrolment` is the reply, and its `id` is NULL if that was a refusal.
 */
Visitor *visitor_enrol(const Stack *stack, const char *token);
/* A new bootstrap token for the newest build: its id and token. `more` has further members, or is "". */
Json *bootstrap_token(const Stack *stack, const char *more);

/* `body` may be NULL. A stream of server-sent events is left unread. */
Answer visit(const Visitor *visitor, const char *method, const char *path, const Json *body);
#define visit_get(visitor, ...) visit(visitor, "GET", format(__VA_ARGS__), NULL)
#define visit_post(visitor, path, ...) visit(visitor, "POST", path, json(__VA_ARGS__))
/* What a runner would send to register under its newest manifest. */
Json *registration_of(const Visitor *runner);

/* The reply's JSON, if it has this status. */
Json *answer_with(Answer answer, int status);
void assert_refused(Answer answer, const char *reason, const char *part);

/* A credential for a day from an authority made for it alone, whose certificate comes in *root. */
Credential credential_of_new_authority(const char *name, PeerIdentity identity, Texts hosts, Bytes *root);
