/* A policy's compiled form, and how one rule meets one op. Private to policy/. */
#pragma once

#include "lib/base/map.h"
#include "policy/comparison.h"
#include "policy/decision.h"

/* Workspace paths are composed once, since many rules may test a great many of them. */
typedef LIST(Spelling) Spellings;
void spellings_add_paths(Arena *arena, Spellings *spellings, Texts paths);

/* The facts, with what is worked out from them once for all rules. */
typedef struct {
    Arena *arena;
    Facts facts; /* with the destination that the op itself names */
    const Op *op;
    const OpSpec *spec;
    OpKind counts_as; /* under an alias of a local MCP server's call */
    OpSet kinds;      /* the op's own, and that */
    const char *executable;
    Spellings paths; /* the op's own, which for a folder ends in a slash, and the facts' read_paths */
    const Json *input;
    bool input_opaque; /* there is a body, and rules cannot see into it */
} Situation;
Situation situation_of(Arena *arena, const Facts *facts);
/* Whether argv[0] is in the workspace (lib/wire/built.h), so that every `executable` test is in doubt. */
bool starts_built_program(const Situation *at);

/* What tells a model call's model from the others of its profile: the name in its request, or else its path.
 * NULL for any other op, and if that is in doubt. */
const char *model_called(const Situation *at);

typedef struct Condition Condition;

typedef enum {
    KEY_CHOICE,   /* some of `names` */
    KEY_FLAG,     /* true or false */
    KEY_NAME,     /* a comparison of text, whose short form is globs */
    KEY_NUMBER,   /* a comparison of a number */
    KEY_LABELS,   /* a list of labels */
    KEY_POINTERS, /* an object from JSON pointers to comparisons */
    KEY_ARGV,     /* that, or one comparison for any argument */
} KeyType;

/* Sets of kinds, by what an op of the kind may have. They follow from each kind's row and arguments. */
typedef enum {
    SCOPE_ANY,
    SCOPE_WORKSPACE,
    SCOPE_PATHS,
    SCOPE_SIZE,
    SCOPE_PROGRAM,
    SCOPE_SERVER_FILES, /* the next, and reading a file, which a local MCP server's call counts as */
    SCOPE_FILE_SETS,    /* the next, and a call to a local MCP server */
    SCOPE_ALL_FILES,    /* a program, or a step of a session of them */
    SCOPE_BACKGROUND,
    SCOPE_STEP_ACTION,
    SCOPE_CALL,
    SCOPE_ACTION,
    SCOPE_WAY_OUT,
    SCOPE_NO_WAY_OUT
} Scope;
OpSet scope_kinds(Scope scope);

/* One thing that `when` and `unless` can test. Ops outside its scope never match it. */
typedef struct {
    const char *name;
    KeyType type;
    Scope scope;
    Truth (*judge)(const Condition *condition, const Situation *situation);
    const char *help;
    const char *const *names;
} Key;
extern const Key rule_keys[]; /* cheapest first; ends with {0} */

struct Condition {
    const Key *key;
    const Json *source;
    OpSet kinds;         /* in the key's scope */
    uint32_t chosen;     /* KEY_CHOICE and KEY_FLAG: a bit for each index */
    const char *pointer; /* as written; NULL unless it came from an object of pointers */
    Texts steps;         /* the pointer's parts */
    Comparison comparison;
};

typedef struct {
    Condition *items;
    size_t count;
    OpSet kinds; /* the ops that it could match */
} Clause;
MUST_USE Result clause_compile(Arena *arena, const Json *json, const char *path, Clause *clause,
                               const Json **culprit);
const Condition *clause_find(const Clause *clause, const char *key);
/* "input /amount". */
const char *condition_name(Arena *arena, const Condition *condition);

/* The first three are the values of Effect. */
typedef enum { RULE_DENY, RULE_REQUIRE_APPROVAL, RULE_ALLOW, RULE_NONE } RuleEffect;
extern const char *const rule_effect_names[];

typedef struct {
    const Json *source;
    const char *id;
    const char *description;
    RuleEffect effect;
    Json *when_source;
    Json *unless_source;
    Texts add_labels;
    bool mark_sensitive;
    RuleCap *cap;
    Requirement *approval;
    Clause when;
    LIST(Clause) unless;
} Rule;

typedef struct {
    Truth truth;
    const Condition *cause; /* of anything but TRUTH_YES; NULL for an empty `unless` */
    bool excepted;          /* the cause lies in `unless` */
} Finding;
Finding rule_judge(const Rule *rule, const Situation *situation);
bool rule_applies(const Rule *rule, Finding finding);
/* Why the finding is not TRUTH_YES, as a clause of a sentence. */
const char *finding_text(Arena *arena, Finding finding);

typedef LIST(const Rule *) RuleList;

/* Every list of rules is sorted by id, which is why the order in the file cannot matter. */
struct Policy {
    const Json *document;
    Hash hash;
    LIST(Rule) rules;
    Examples examples;
    RuleList by_kind[OP_KIND_COUNT]; /* those that are not in the maps */
    Map *by_tool; /* RuleLists of the rules that name their tools, or executables, in full */
    Map *by_executable;
    RuleList naming_executables; /* all that are in by_executable */
    /* by_kind again, split for ops that touch one file: rules under the file or folder that each of their
     * paths starts with, and the others. */
    Map *by_path;
    RuleList pathless[OP_KIND_COUNT];
    OpSet tests_paths_of;
};

/* Sorts the rules and fills in the lists and maps. */
void policy_index(Arena *arena, Policy *policy);

/* The rules that could match an op; candidates_next() gives them in order of id, and then NULL. */
typedef struct {
    RuleList general;
    RuleList named;
} Candidates;
Candidates candidates_for(const Policy *policy, const Situation *situation);
const Rule *candidates_next(Candidates *rest);
