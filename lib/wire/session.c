#include "lib/wire/session.h"

const char *const session_kind_names[SESSION_KINDS + 1] = {
    [SESSION_BROWSER] = "browser", [SESSION_PROCESS] = "process"};

static const Field terms_fields[] = {
    {ENUM_FIELD("kind", SessionTerms, kind, session_kind_names), .required = true},
    {TEXT_FIELD("id", SessionTerms, id), .required = true, .min = 1},
    {BOOL_FIELD("opens", SessionTerms, opens)},
    {BOOL_FIELD("closes", SessionTerms, closes)},
    {HASH_FIELD("release", SessionTerms, release)},
    {BASE64_FIELD("sealedSecret", SessionTerms, sealed_secret)},
    {TEXTS_FIELD("secretOrigins", SessionTerms, secret_origins)},
    {BOOL_FIELD("alone", SessionTerms, alone)},
    {INT_FIELD("lifetimeMs", SessionTerms, lifetime_ms)},
    {TEXT_FIELD("mergedStep", SessionTerms, merged_step)},
    {BOOL_FIELD("agent", SessionTerms, agent)},
    {BOOL_FIELD("ownTools", SessionTerms, own_tools)},
    {INT_FIELD("recorded", SessionTerms, recorded)},
    {TEXTS_FIELD("modelProfiles", SessionTerms, model_profiles)},
    {POINTER_FIELD("server", SessionTerms, server, &server_reach_shape)},
    {0},
};
const Shape session_terms_shape = {.size = sizeof(SessionTerms), .fields = terms_fields};

static const char *const attached_kind_names[] = {"screenshot", "download", "heldRequest", "trace", NULL};

static const Field attached_fields[] = {
    {ENUM_FIELD("kind", Attached, kind, attached_kind_names), .required = true},
    {TEXT_FIELD("label", Attached, label), .required = true, .max = 256},
    {HASH_FIELD("contentHash", Attached, content_hash), .required = true},
    {INT_FIELD("size", Attached, size), .required = true, .max = ATTACHED_BYTES_MAX},
    {0},
};
const Shape attached_shape = {.size = sizeof(Attached), .fields = attached_fields};

static const Field held_fields[] = {
    {TEXT_FIELD("id", HeldRequest, id), .required = true},
    {TEXT_FIELD("method", HeldRequest, method), .required = true, .max = 64},
    {TEXT_FIELD("url", HeldRequest, url), .required = true},
    {TEXT_MAP_FIELD("headers", HeldRequest, headers)},
    {BYTES_FIELD("body", HeldRequest, body)},
    {BASE64_FIELD("bodyBase64", HeldRequest, body_base64)},
    {0},
};
const Shape held_request_shape = {.size = sizeof(HeldRequest), .fields = held_fields};
