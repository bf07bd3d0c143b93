/* What the parts of the OpenAPI importer share: the description, and the operation that is becoming a tool.
 * A description is untrusted, so any member may be absent or of another type. References let a small one
 * stand for a vast one, so whatever follows them is paid for with description_spend(). */
#pragma once

#include "cli/import/import.h"
#include "lib/base/map.h"

/* In about the bytes of the JSON that is read or written. */
#define OPERATION_COST_MAX ((size_t)(4 * MIB))
#define DESCRIPTION_COST_MAX ((size_t)(256 * MIB))

typedef enum { SWAGGER_2, OPENAPI_3_0, OPENAPI_3_1 } OpenApiVersion;

typedef struct {
    Arena *arena;
    const Json *root;
    OpenApiVersion version;
    const ImportOptions *options;
    const char *secret; /* the name of the tools' secret, or how those names start */
    bool many_secrets;
    Map *indexes; /* by the address of a large object: a Map of its members */
    size_t spent, spent_on_operation;
    const char *folder; /* beneath which other files are read; NULL if none are */
    const char *place;  /* of the first file's folder, beneath that */
    Map *files;         /* those others, by their paths from the first file's folder */
    size_t read;        /* their bytes */
} Description;

/* json_get(), in constant time. */
const Json *description_member(Description *description, const Json *object, Bytes key);
/* What a $ref's text names. */
MUST_USE Result description_find(Description *description, const char *reference, const Json **target);
/* Replaces a reference with what it leads to in the end, and leaves any other value. */
MUST_USE Result description_follow(Description *description, const Json **value);
/* Pays for one value and its own text; too_large past either limit. */
MUST_USE Result description_spend(Description *description, size_t bytes);

/* Letters, digits and `extra`, with one _ for each run of anything else. It may be empty. */
char *plain_name(Arena *arena, const char *text, const char *extra);
/* Of a media type, in lower case and without its parameters. */
const char *media_essence(Arena *arena, const char *type);
bool media_is_json(const char *essence);
bool media_is_text(const char *essence);

typedef struct {
    const char *name; /* the vendor's */
    const char *input;
    const Json *declared;
    Json *schema; /* as converted */
} QueryInput;

typedef struct {
    Description *description;
    Arena *arena;
    const char *method; /* upper case */
    const char *path;
    const Json *item; /* of the path */
    const Json *json;
    const char *name;

    Json *tool, *request, *properties, *required;
    Map *inputs; /* the names in `properties` */
    LIST(QueryInput) query;
    Map *definition_names, *definition_of; /* of $defs: the names in use, and by reference, its name */
    Texts references;                      /* those that $defs needs */
} Operation;

#define UNFIT(...) fail(REASON_INVALID_REQUEST, __VA_ARGS__)

/* files.c */
/* JSON or YAML. */
MUST_USE Result description_parse(Arena *arena, Bytes text, Json **root);
/* Sets `folder` and `place` from the options. */
MUST_USE Result description_find_folder(Description *description);
/* The whole of the other file that a $ref names. Its own references are spelled as the first file's are. */
MUST_USE Result description_file(Description *description, const char *reference, const Json **root);

/* schemas.c */
/* A request's schema in JSON Schema 2020-12. What it refers to joins the operation's $defs. */
MUST_USE Result operation_schema(Operation *operation, const Json *schema, Json **converted);
/* The $defs that those schemas need; empty if none. */
MUST_USE Result operation_definitions(Operation *operation, Json **definitions);
/* An object's members as its schema declares them, through $ref and allOf. With `choices`, those of each
 * branch of a oneOf or an anyOf are among them, and are not required. */
typedef struct {
    Map *schemas; /* by name, in order */
    Map *required;
    bool choices;
} DeclaredMembers;
MUST_USE Result operation_members(Operation *operation, const Json *schema, bool choices,
                                  DeclaredMembers *members);
bool declares_type(const Json *schema, const char *type);
bool declares_bytes(const Json *schema);

/* parameters.c */
/* Adds an input, under a name that is free and that models' APIs take, and returns that name. `place` tells
 * it from another of the same name. */
const char *operation_add_input(Operation *operation, const char *name, const char *place, Json *schema,
                                const char *about, bool required);
/* The member `group` of the request, which is made on first use. */
Json *operation_group(Operation *operation, const char *group);
/* Whether a parameter or a field of this name would be the access token, which the tool's auth sends. */
bool operation_sends_token(const Operation *operation, const char *name);
/* Sets how the entry `name` is written, from a parameter's or an encoding's style. */
MUST_USE Result operation_set_style(Operation *operation, const char *name, const Json *declared,
                                    const Json *schema);
typedef LIST(const Json *) Parameters;
/* Gives the request its url, query and headers. Swagger's body and form parameters are left in `rest`. */
MUST_USE Result operation_add_parameters(Operation *operation, const char *base_url, Parameters *rest);

/* bodies.c */
MUST_USE Result operation_add_body(Operation *operation, Parameters swagger);

/* replies.c: what to accept, whether the reply is a file, and paging. */
MUST_USE Result operation_add_reply(Operation *operation);

/* access.c */
MUST_USE Result operation_base_url(Operation *operation, const char **base_url);
/* The security scheme that its tool uses, and that scheme's scopes; *name is NULL for none. */
MUST_USE Result operation_scheme(Operation *operation, const char **name, const Json **scopes);
MUST_USE Result operation_add_auth(Operation *operation, const char *base_url);
/* Checks --base-url and --auth. */
MUST_USE Result description_check_options(Description *description);
/* What the operator must know to set the secret of this scheme; NULL if nothing. */
const char *description_auth_advice(Description *description, const char *scheme, const Json *auth);
/* What --auth takes, beside none. */
const char *description_auth_choices(Description *description);
/* The path of the first server's URL, or "". */
const char *description_base_path(Description *description);
