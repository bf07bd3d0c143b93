/* A compiled schema: a graph, which has a cycle only through a keyword that moves on to a part of the value.
 */
#pragma once

#include "policy/pattern.h"
#include "proxy/schema.h"

/* A set of types has a bit for each JsonType, and this one. */
#define TYPE_INTEGER (JSON_OBJECT + 1)
#define TYPE_BIT(type) (UINT32_C(1) << (type))
extern const char *const schema_type_names[]; /* by those numbers */

typedef enum { FORMAT_NONE, FORMAT_DATE, FORMAT_DATE_TIME, FORMAT_UUID, FORMAT_EMAIL } SchemaFormat;
extern const char *const schema_format_names[];

/* A subschema in a list or under a name. */
typedef struct {
    Bytes name;
    const Pattern *expression; /* the name, in patternProperties */
    Schema *schema;
} SchemaPart;
typedef LIST(SchemaPart) SchemaParts;

typedef struct {
    int64_t min, max;
} SchemaRange;

struct Schema {
    const Json *json;
    SchemaStyle style;
    const Schema *parent; /* with `label`, where it was first met: for messages */
    const char *label;

    uint32_t types; /* 0 for any */
    const Json *choices, *constant, *fallback;
    const Json *minimum, *maximum, *above, *below, *divisor;
    SchemaRange length, item_count, member_count, contained;
    SchemaFormat format;
    const Pattern *expression;
    bool unique, closed;
    const Json *required;

    /* For the value's parts. */
    SchemaParts prefix, properties, patterned;
    Schema *items, *contains, *other_items, *additional, *names, *other_members;
    /* For the value itself. */
    SchemaParts all, any, one, dependent;
    Schema *target, *negated, *condition, *then, *otherwise;

    /* Worked out once all of the graph is there. */
    uint32_t possible;    /* at least the JsonTypes that can fit */
    int64_t literal_size; /* of what a value is compared with */
    int64_t weight;       /* how many schemas, itself among them, one value may be put to */
    int height;           /* the longest chain of those; -1 while it is being measured */
};

/* What a keyword holds. */
typedef enum {
    HOLDS_NOTE,
    HOLDS_VALUE,
    HOLDS_NUMBER,
    HOLDS_BOUND, /* a number, or draft 4's boolean */
    HOLDS_COUNT,
    HOLDS_BOOL,
    HOLDS_TYPES,
    HOLDS_CHOICES,
    HOLDS_NAMES,
    HOLDS_PATTERN,
    HOLDS_FORMAT,
    HOLDS_REFERENCE,
    HOLDS_SCHEMA,
    HOLDS_ITEMS, /* a schema, or the older drafts' list */
    HOLDS_SCHEMA_LIST,
    HOLDS_SCHEMA_MAP,
    HOLDS_DEPENDENCIES, /* by name, a schema or a list of names */
    HOLDS_DEFINITIONS,
} KeywordForm;

typedef enum {
    DRAFT_WRITTEN = 1, /* SCHEMA_CLOSED and SCHEMA_OPEN */
    DRAFT_7 = 2,       /* and those before it */
    DRAFT_2020 = 4,    /* and 2019-09 */
} SchemaDraft;

typedef struct {
    const char *name;
    KeywordForm form;
    unsigned drafts;
    size_t offset;     /* in a Schema */
    bool is_condition; /* what it holds is open even within a closed schema */
} SchemaKeyword;

/* NULL if the draft has none such. */
const SchemaKeyword *schema_keyword(Bytes name, SchemaDraft draft);

/* The places in one document that a reference can name. It is read when the first reference is followed. */
typedef struct SchemaIndex SchemaIndex;
SchemaIndex *schema_index_new(Arena *arena, const Json *root, SchemaDraft draft);
/* What `reference`, a member of the subschema `from`, names. */
MUST_USE Result schema_index_follow(SchemaIndex *index, const Json *from, const char *reference, bool dynamic,
                                    const Json **target);

/* A pattern of ECMA-262, as one that means the same to PCRE2. */
Bytes schema_pattern_for_pcre(Arena *arena, Bytes source);

/* A check runs on the event loop, so its work may grow only as fast as the value does. */
enum { SCHEMA_STEPS_FOR_ANY_VALUE = 2000000 };
/* schema_check(), with the steps for any value taken from *steps_left. */
MUST_USE Result schema_check_within(const Schema *schema, const Json *value, const char *path,
                                    int64_t *steps_left);
int64_t schema_size_of(const Json *value); /* about the length of its compact text */
const Schema *schema_own_property(const Schema *schema, Bytes name); /* or NULL */
/* Whether the defaults within its default come to an end, before the arena is past `arena_max`. */
bool schema_default_ends(Arena *arena, const Schema *schema, size_t arena_max);
