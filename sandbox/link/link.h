/* A sandbox's link, as the supervisor makes it: a lease, a veth pair to the hub, a rule, and an egress
 * process that alone listens at the far end. The supervisor never reads a byte that crosses it. All of it can
 * be made before the op is known: the egress process accepts nothing until it has been told the grant.
 * A lease is given out again only once its rule has gone. Opening, assigning, reviewing and closing yield. */
#pragma once

#include "lib/process/child.h"
#include "lib/wire/link.h"

typedef struct Links Links;

/* Fails only for a wrong range. A host that cannot make links says why when one is first asked for. */
MUST_USE Result links_new(Loop *loop, const char *range, const char *egress_path, Links **links);
void links_free(Links *links); /* NULL is fine */
/* Whether a link that no op has asked for yet can be made without leaving another op short of a lease. */
bool links_plentiful(const Links *links);

/* Zeroed, it is no link. */
typedef struct {
    Links *links;
    uint32_t lease;
    char url[32];  /* http://ADDRESS:PORT: both the proxy and the base URL of tools */
    int token_fd;  /* for the program */
    int worker_fd; /* for FRAME_LINK */
    int refusals_fd;
    int setup_fd;  /* the egress process waits on this */
    int namespace; /* the sandbox's, until the link is assigned */
    Child egress;
} Link;

/* `namespace` is the sandbox's. `egress` gives the egress process's user, which is never root, and its
 * cgroup. Fails with proxy_only_unavailable, and then there is nothing to close. */
MUST_USE Result link_open(Links *links, int namespace, ChildPlan egress, Link *link);
/* Gives an open link to the grant's op, once. */
MUST_USE Result link_assign(Link *link, const Grant *grant);

/* As whom a session's link asks. Zeroed, it is between steps. */
typedef struct {
    Bytes grant_text;
    bool approved; /* by a person: connections that wait to be accepted are not the step's, and are shut */
    Result (*check)(void *context); /* optional: asked during a review, whose wait a failure ends */
    void *context;
} LinkStep;

/* Waits until the link's open connections have been decided again, and those now barred are shut. */
MUST_USE Result link_review(Link *link, LinkStep step, int64_t timeout_ms);
/* Adds what it has refused since it was last asked. */
void link_refusals(Link *link, Arena *arena, Violations *violations);
/* Once the sandbox's processes are gone: ends the egress process, and adds what it refused to `violations`.
 * The rule and the lease go in the background. */
void link_close(Link *link, Arena *arena, Violations *violations);
