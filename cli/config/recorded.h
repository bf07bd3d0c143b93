/* Recorded ops, decided again under a draft: what `capgate policy` replay, suggest and explain share. */
#pragma once

#include "cli/api.h"
#include "cli/config/trial.h"

/* One row of GET /v1/runs/{run}/decisions. */
typedef struct {
    const char *run_id;
    const char *op_id;
    int64_t time;
    Effect decision;
    const char *rule_id;
    const char *reason;
    SandboxMode mode;
    Texts run_labels;
    Texts cleared_rules;
    unsigned redaction_level;
    Json *request; /* NULL if it was malformed, is erased, or is not for this reader */
    Texts read_paths, sent_paths, saved_paths;
    const char *resolved_path;
    int64_t content_ref_size;
    Bytes referenced_request;
    NetworkMode session_network;
    Json *session_programs; /* NULL unless it was decided as a step of a session */
    bool agent, own_tools;
    Op op;
    SessionPrograms programs;
} Recorded;

typedef Result RecordedFunction(Cli *cli, const Recorded *recorded, void *context);
/* Oldest first; all of the run's unless `op_id` is given. cli->arena is a page's meanwhile. */
MUST_USE Result recorded_each(Cli *cli, const Config *config, const char *run_id, const char *op_id,
                              RecordedFunction *function, void *context);
Facts recorded_facts(Arena *arena, const Config *config, const Recorded *recorded);
/* The manifest, policy and tools that a run had. Its `folder` is NULL. */
MUST_USE Result recorded_config(Cli *cli, const char *run_id, Config *config);

typedef struct {
    Texts run_ids; /* empty: the specialist's newest runs */
    int64_t since;
    int64_t runs_max;
} ReplayOrder;

/* Prints each op that the draft would decide differently, and counts them. */
MUST_USE Result recorded_replay(Cli *cli, const Config *draft, const ReplayOrder *order, size_t *different);
/* Prints the changes to `base` that would have allowed the run's denied ops. With `out`, writes that folder.
 */
MUST_USE Result recorded_suggest(Cli *cli, const Config *base, const char *run_id, bool broad,
                                 const char *out);
