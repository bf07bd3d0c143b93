/* How a kind of op is offered to a model in one run: its entry in MCP's list of tools, while it is written.
 */
#pragma once

#include "lib/wire/manifest.h"

typedef struct {
    bool read_only;
    bool destructive;
    bool idempotent;
    bool open_world;
} OpHints;

struct OpOffer {
    Arena *arena;
    const Manifest *manifest;
    SandboxMode mode;
    const Json *definitions; /* of the run's tools and HTTP profiles */
    bool has_workdir;
    const char *search_tool; /* what finds the definitions, if they are too many to list; otherwise NULL */

    Buffer description; /* starts as the kind's help */
    Json *schema;       /* starts as that of its arguments */
    bool unusable;      /* the manifest leaves no call of it that could succeed, so it is not listed */
    OpHints hints;      /* start as the worst: destructive, and open to the world */
};

/* Narrows a property to these values, or drops it if there are none. */
void offer_choices(const OpOffer *offer, const char *property, Texts choices);
/* Adds a sentence that lists the items, if there are any. */
void offer_list(OpOffer *offer, const char *lead, Texts items);
/* The names of the HTTP profiles, or else of the tools, that the manifest allows. */
Texts offer_definitions(const OpOffer *offer, bool profiles);
/* Whether the manifest lets any program be started. */
bool offer_has_programs(const OpOffer *offer);
