/* What the policy sees. Every decision in the gateway takes its facts from facts_assemble(), so an op, its
 * calls, redirects, connections and held requests, a download and a dry run all see a run's labels, files and
 * sensitivity alike. Nobody changes them afterwards. Those functions that take a transaction can yield. */
#pragma once

#include "gateway/ops/call_files.h"
#include "gateway/ops/session_facts.h"
#include "gateway/ops/subject.h"
#include "lib/store/ops.h"

typedef enum {
    FACTS_TO_DECIDE,   /* the run as it stands */
    FACTS_AS_DECIDED,  /* the files, labels and level that the op's decision was made on */
    FACTS_TO_CONNECT,  /* those files, with the labels and level of now and what the op's approval answered */
    FACTS_TO_DOWNLOAD, /* the run as it stands, but one version of one file in place of its workspace */
} FactsMoment;

/* Which of the files that a program could read are listed. Only the first is for deciding. */
typedef enum { PATHS_THAT_TELL, PATHS_ALL, PATHS_NONE } FactsPaths;

typedef struct {
    const Subject *subject;
    const Policy *policy; /* that will judge them */
    const Run *run;       /* for a dry run, one that has only a mode will do */
    const OpRecord *op;   /* NULL for a dry run or a download */
    FactsMoment moment;
    FactsPaths paths;
    const Url *destination;  /* of a connection or a redirect */
    const char *approval_id; /* of a download: the one given to the op that wrote the file */
    bool sensitive;          /* besides what else says so: a download's file is, or a dry run supposes it */
    Texts labels;            /* that a dry run supposes besides the run's */
} FactsQuery;

/* What takes a look at the database. */
typedef struct {
    WorkspaceResolution resolution; /* of the op's path */
    Texts readable_paths;           /* of a program */
    Texts answered_rules;           /* by an approval */
    SessionFacts session;
    SessionPrograms programs;
    CallFiles call;
} FactsLoaded;

/* In the transaction's arena. */
MUST_USE Result facts_load(Tx *tx, const FactsQuery *query, FactsLoaded *loaded);
/* Pure. */
Facts facts_assemble(Arena *arena, const FactsQuery *query, const FactsLoaded *loaded);
/* Both. */
MUST_USE Result facts_gather(Tx *tx, const FactsQuery *query, Facts *facts);
