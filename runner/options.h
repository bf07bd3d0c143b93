/* What a runner can be asked to do, and its flags. The capgate command shows the same flags and hands them
 * on, so both programs share these rows. */
#pragma once

#include "lib/base/flags.h"

typedef struct {
    /* Reaching the gateway. */
    const char *gateway_url;
    const char *ca_file;
    const char *bootstrap_token_file;
    int64_t patience_ms;
    /* The run. */
    Texts inputs;
    Texts sensitive_inputs;
    const char *out;
    const char *sandbox_mode;
    const char *on_behalf_of;
    const char *correlation_id;
    const char *from_run;
    const char *resume;
    bool json;
    /* run */
    int64_t parallel;
    bool detach;
    bool continuous;
    int64_t transfer_fd;
    /* exec */
    const char *network;
    const char *cwd;
    int64_t timeout_ms;
    bool wait_for_stdin;
    /* mcp */
    const char *workdir;
    bool fresh;
    Texts includes;
    Texts excludes;
    const char *history;
    const char *listen;
    const char *listen_token_file;
    Texts origins;
    int64_t answer_within_ms;
    int64_t result_max;
    /* agent */
    bool own_tools;
} RunnerOptions;

#define RUNNER_FLAG(name, type, member, ...) \
    { name, type, offsetof(RunnerOptions, member), __VA_ARGS__ }

// clang-format off
#define WORK_FLAGS \
    RUNNER_FLAG("in", FLAG_TEXTS, inputs, "PATH", "Put a file or a folder under input/ (FOLDER/. for its contents)."), \
    RUNNER_FLAG("in-sensitive", FLAG_TEXTS, sensitive_inputs, "PATH", "The same, at the redaction level sensitive."), \
    RUNNER_FLAG("out", FLAG_TEXT, out, "FOLDER", "At the end, copy what is under output/ into this folder."), \
    RUNNER_FLAG("sandbox-mode", FLAG_TEXT, sandbox_mode, "MODE", "Another of the manifest's modes than its first."), \
    RUNNER_FLAG("on-behalf-of", FLAG_TEXT, on_behalf_of, "WHO", "The person it acts for, who cannot approve its ops. The capgate command binds the runner to them."), \
    RUNNER_FLAG("correlation-id", FLAG_TEXT, correlation_id, "ID", "Your own id for the work, recorded with its events."), \
    RUNNER_FLAG("from-run", FLAG_TEXT, from_run, "ID", "Start with the files and labels of an earlier run."), \
    RUNNER_FLAG("patience", FLAG_DURATION, patience_ms, "TIME", "How long to wait for a gateway that is away.", .fallback = "2m")

#define RUN_FLAGS \
    WORK_FLAGS, \
    RUNNER_FLAG("parallel", FLAG_NUMBER, parallel, "N", "How many ops may be under way at once.", .fallback = "1"), \
    RUNNER_FLAG("detach", FLAG_SWITCH, detach, NULL, "Do not wait for approvals, and leave the run open for --resume."), \
    RUNNER_FLAG("resume", FLAG_TEXT, resume, "ID", "Take over a run that was detached or whose runner has gone."), \
    RUNNER_FLAG("continuous", FLAG_SWITCH, continuous, NULL, "When the manifest changes or time is up, go on in a new run."), \
    RUNNER_FLAG("transfer-fd", FLAG_NUMBER, transfer_fd, "N", "For client libraries: a socket on which to move files meanwhile.")

#define EXEC_FLAGS \
    WORK_FLAGS, \
    RUNNER_FLAG("network", FLAG_TEXT, network, "MODE", "off (the default), proxy-only, allowlist or full."), \
    RUNNER_FLAG("cwd", FLAG_TEXT, cwd, "FOLDER", "The working directory, under /workspace."), \
    RUNNER_FLAG("timeout", FLAG_DURATION, timeout_ms, "TIME", "Stop the program after this long.", .fallback = "30s"), \
    RUNNER_FLAG("stdin", FLAG_SWITCH, wait_for_stdin, NULL, "Read stdin to its end, even a terminal or a pipe that is silent at first.")

#define WORKDIR_FLAGS \
    RUNNER_FLAG("workdir", FLAG_TEXT, workdir, "FOLDER", "Keep an editable copy of this folder under output/."), \
    RUNNER_FLAG("fresh", FLAG_SWITCH, fresh, NULL, "Do not continue the last run of --workdir."), \
    RUNNER_FLAG("include", FLAG_TEXTS, includes, "PATTERN", "Share files of --workdir that stay out by default."), \
    RUNNER_FLAG("exclude", FLAG_TEXTS, excludes, "PATTERN", "Keep more files of --workdir out."), \
    RUNNER_FLAG("history-dir", FLAG_TEXT, history, "FOLDER", "Where to keep what `capgate workdir` needs.")

#define ANSWER_FLAGS \
    RUNNER_FLAG("answer-within", FLAG_DURATION, answer_within_ms, "TIME", "Answer a slower call as pending.", .fallback = "45s"), \
    RUNNER_FLAG("result-max", FLAG_NUMBER, result_max, "BYTES", "Shorten a longer result unless the call names a size; 0 never does.", .fallback = "12K")

#define MCP_FLAGS \
    WORK_FLAGS, \
    WORKDIR_FLAGS, \
    RUNNER_FLAG("listen", FLAG_TEXT, listen, "ADDRESS", "Serve Streamable HTTP on this loopback HOST:PORT, not stdio."), \
    RUNNER_FLAG("listen-token-file", FLAG_TEXT, listen_token_file, "FILE", "The HTTP clients' bearer token; made if the file is absent."), \
    RUNNER_FLAG("allow-origin", FLAG_TEXTS, origins, "ORIGIN", "A web origin that may call the HTTP server."), \
    ANSWER_FLAGS

/* They are followed by -- PROGRAM [ARG]... */
#define AGENT_FLAGS \
    RUNNER_FLAG("own-tools", FLAG_SWITCH, own_tools, NULL, "Give the agent the workspace and the manifest's helpers."), \
    RUNNER_FLAG("network", FLAG_TEXT, network, "MODE", "The agent's own: proxy-only (the default), allowlist or full."), \
    WORK_FLAGS, \
    WORKDIR_FLAGS, \
    ANSWER_FLAGS
// clang-format on
