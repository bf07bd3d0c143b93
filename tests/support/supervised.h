/* A real capgate-supervisor with the test as its gateway and worker: it signs grants, keeps one run's
 * workspace, serves blobs, and checks every report as a gateway would. */
#pragma once

#include "lib/process/child.h"
#include "lib/wire/report.h"
#include "lib/wire/supervision.h"
#include "tests/support/check.h"

typedef struct {
    const char *folder; /* holds state/, socket and log */
    Texts flags;
    bool unprivileged;
    bool connects_as_nobody;
    Child child;
    SigningKey key;
    SupervisorHello hello;

    Grant grant;       /* what each op is granted; change it freely */
    const char *image; /* the tar that is served as grant.image */
    Map *files;        /* WorkspaceEntry by path */
    Map *blobs;        /* Bytes by hash */
    Map *unsent;       /* changes since the last grant */
    WorkspaceSum sum;
    Hash sent;
    size_t blobs_asked;
    const char *cgroup; /* as last observed */
} Supervised;

/* Grants start as workspace-write, allowing /usr/bin/{python3,true,cat}. With `unprivileged`, a root test
 * runs it as nobody. */
Supervised *supervised_start(Texts flags, bool unprivileged);
void supervised_restart(Supervised *rig, int signal);
/* Stops the last one started, which must exit cleanly and leave nothing: a suite's .fini. */
void supervised_finish(void);

void supervised_drop_run(Supervised *rig);
void supervised_put(Supervised *rig, const char *path, Bytes content);
const char *supervised_file(const Supervised *rig, const char *path); /* NULL if absent */
const char *supervised_paths(const Supervised *rig); /* of files and links, sorted, with spaces between */
const WorkspaceEntry *supervised_entry(const Supervised *rig, const char *path);
/* For a link, a folder or a removal. */
void supervised_change(Supervised *rig, WorkspaceEntry entry);

typedef struct {
    Supervised *rig;
    Grant grant;
    Frame frame; /* as it will be sent */
    int socket;
    int session;   /* of a step that opened one: where its closing is reported */
    int terminal;  /* of a step that started an agent */
    Bytes live[2]; /* stdout and stderr so far */
} Exchange;

typedef struct {
    FrameType end;
    Result outcome;
    Json *result;
    Json *evidence;
    Outputs outputs;
    Bytes streams[2]; /* where they were kept */
} Served;

Exchange *exchange_prepare(Supervised *rig, const Json *op);
void exchange_send(Exchange *exchange);
/* Serves it until its live stdout has this text. */
void exchange_await_output(Exchange *exchange, const char *text);
/* Serves it to its end, and merges its changes into the workspace. */
Served exchange_finish(Exchange *exchange);
/* The report of the closing, between steps, of the session that this exchange opened. */
Served exchange_await_closing(Exchange *opening);
Served supervised_op(Supervised *rig, const Json *op);

Json *exec_op(Texts argv);
#define PYTHON(code) exec_op(TEXTS("/usr/bin/python3", "-c", (code)))
/* The stdout of an op that must be carried out and exit 0. */
const char *supervised_output(Supervised *rig, const Json *op);
