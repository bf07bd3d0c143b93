/* What capgate knows of the providers' APIs: which of their parts only ask a model, and so are allowed unless
 * a profile names more. Whatever makes the provider fetch, run or keep something is left out. Pure. */
#pragma once

#include "proxy/tool.h"

/* The default of a model profile, since a model may think for minutes. */
#define MODEL_TIMEOUT_DEFAULT_MS (30 * MINUTE_MS)

/* Every list ends with NULL. An entry that ends in * stands for all that begins so. */
typedef struct {
    const char *method;
    const char *path;             /* with or without /v1 before it */
    const char *const *members;   /* of the body; NULL if there is no body */
    bool uses_tokens;             /* false for counting and listing */
    const char *output_limits[3]; /* members that limit the output; the gateway sets the first */
    int64_t default_output_tokens;
    bool stores_unless_told;     /* the provider keeps the conversation unless `store` is false */
    bool streams_usage_if_asked; /* with stream_options.include_usage */
} ModelEndpoint;

typedef struct {
    const ModelEndpoint *endpoints; /* the last has no method */
    const char *const *tool_types;
    const char *default_tool_type; /* of a tool that gives none; may be NULL */
    const char *const *content_types;
    const char *beta_header;
    const char *const *betas;
    int refusal_status; /* that its clients do not retry; 0 if each reason's own serves */
} ModelProvider;

const ModelProvider *model_provider(ModelApi api);
bool model_list_has(Texts list, const char *name);
/* Whether the caller of a model profile without callerHeaders may set this header, named in lower case. */
bool model_header_allowed(const char *name);

/* Adds to an RFC 9457 problem the members in which the providers' SDKs look for a message, and says with
 * which status to send it. *final says that trying again would not help. */
int model_problem_adapt(ModelApi api, Json *problem, bool *final);
