/* A call: the one HTTP request that a tool_call or http_request stands for, before any credential is added.
 * Policy decides on it and the gateway sends it, so the two cannot differ. Pure. */
#pragma once

#include "lib/net/http.h"
#include "lib/wire/manifest.h"
#include "policy/decision.h"
#include "proxy/tool.h"

#define CALL_FILES_MAX 100
#define CALL_PARTS_MAX 1000

/* One part of a multipart form; or with no name, the file that is the whole body. */
typedef struct {
    const char *name;
    Bytes value;
    size_t file;              /* 1 + its index in the call's `files`; 0 for a value */
    const char *file_name;    /* NULL for the file's own */
    const char *content_type; /* may be NULL */
} CallPart;

typedef struct Call {
    const Tool *tool;  /* never NULL: a bare URL gets a nameless one with no credential */
    ToolEffect effect; /* anything but TOOL_READ is sent at most once */
    const char *method;
    Url url;
    HttpHeaders headers;
    Bytes body;
    LIST(CallPart) parts;   /* in place of `body` */
    Texts files;            /* that it sends: workspace paths in the one spelling, or artifacts' ids */
    Hash file_hash;         /* of the file that is the whole body; set by whoever sends it */
    bool keeps_file;        /* a good reply is a file, whose bytes are kept as they are */
    const char *save_as;    /* the workspace path for that; may be NULL */
    Json *input;            /* a tool_call's, with defaults filled in; NULL for http_request */
    const Json *given_body; /* an http_request's, before it became bytes */
    const ToolPaging *paging;
    const char *idempotency_key;   /* NULL unless the tool declares one */
    const Json *audit_keys;        /* call_audit_keys() before there is a reply */
    Texts address_ranges;          /* a bare URL's: the manifest's allowedAddressRanges */
    const struct ModelCall *model; /* see model_call.h */
} Call;

/* `referenced_request` is the content of a requestRef. Fails with invalid_request, tool_not_allowed,
 * network_not_allowed or address_not_allowed, and a message that says what to send instead. */
MUST_USE Result call_prepare(Arena *arena, const Manifest *manifest, Tools tools, const Op *op,
                             Bytes referenced_request, Call *call);

/* Whether one of a call's `files` is an artifact's id. */
bool call_file_is_artifact(const char *file);

/* What one of a call's `files` turned out to be. */
typedef struct {
    const char *name; /* for a part that gives it none */
    Hash hash;
    int64_t size;
} FileContent;

/* The call's parts, for a person; NULL if it has none. `contents` has one for each file, or is NULL. */
Json *call_parts_encode(Arena *arena, const Call *call, const FileContent *contents);
extern const Shape call_part_shape;

/* Tells the rules what will be sent. */
void call_describe(const Call *call, Facts *facts);

/* The two halves of that. `request_id` fills {call.id}. */
MUST_USE Result call_from_input(Arena *arena, const Tool *tool, const Json *input, const char *request_id,
                                Call *call);
MUST_USE Result call_from_profile(Arena *arena, const Tool *tool, const Op *op, Call *call);

/* What every request to a remote MCP server has. An MCP tool's call is that, with its arguments as the body.
 */
MUST_USE Result call_to_server(Arena *arena, const Tool *tool, Call *call);

/* call_prepare() leaves a stand-in for {call.id}; this puts the real one in. */
MUST_USE Result call_set_id(Arena *arena, Call *call, const char *request_id);

/* Whether a caller of this profile may set the header. */
bool call_header_allowed(const Tool *tool, const char *name);

/* The tool's auditKeys as an event's `auditKeys` member, {"invoice": ["1042"]}; NULL if none has a value.
 * `body` is the redacted reply's JSON, or absent. */
Json *call_audit_keys(Arena *arena, const Call *call, Bytes body);
