/* The other names of an op. It must be admitted under each, and the rules that apply under any apply to it,
 * so that no link and no session is a way round a rule:
 * - a path with links in it is also the path that they lead to;
 * - text written to a process is also the standard input of that process's program;
 * - the files that a step brings into a session, and a connection out of one, are also those of each program
 *   that runs there;
 * - a call to a local MCP server is also a start of its program, and a reading of the files that it has;
 * - a file that a call sends is also read, and one that it saves is written. Pure. */
#pragma once

#include "policy/rule.h"

typedef struct {
    Facts facts;
    const char *preface; /* of a message about a rule that applies under this name */
    bool bystander;
    OpKind call;      /* the op's own kind, if this is the reading or writing of a call's file */
    bool declared;    /* a tool's definition provides for that, so no rule need allow it */
    OpKind counts_as; /* what a local MCP server's call is too; the other two are then set */
} Alias;
typedef LIST(Alias) Aliases;

Aliases aliases_of(Arena *arena, const Facts *facts);
Situation alias_situation(Arena *arena, const Alias *alias);
/* Whether a rule that applies under the alias applies to the op. */
bool alias_heeds(const Alias *alias, const Rule *rule);
/* Whether such a rule admits the op under it. */
bool alias_admitted_by(const Alias *alias, const Rule *rule);
