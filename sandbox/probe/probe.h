/* The deny battery's probes. Each makes one attempt that a sandbox must stop, and reports the errno.
 * Each also runs outside as its own control, so it is harmless there: it touches only what the battery set
 * up, passes arguments that the kernel rejects, and stops by itself. */
#pragma once

#include "lib/base/result.h"
#include "sandbox/probe/scene.h"

typedef struct Probe Probe;
typedef struct {
    const Probe *probe; /* the one being attempted */
    const char *self;   /* this program */
    const char *canary; /* a file of the battery's, outside any sandbox */
    int host_pid;       /* the battery's */
    int port;           /* where the battery listens on loopback */
    bool control;
} Scene;

struct Probe {
    const char *name;
    const char *guard;    /* what should stop it */
    const char *expected; /* the outcomes that show it stopped, separated by spaces */
    /* 0 if it got through, else an errno. */
    int (*attempt)(const Scene *scene);
    const char *path;   /* for attempts that serve several probes */
    long call[7];       /* likewise: a system call's number and arguments */
    bool as_superuser;  /* the control holds every capability, in namespaces of its own */
    const char *judged; /* how, if not by the outcome alone: see scene.h */
};

/* Each ends with {0}. */
extern const Probe syscall_probes[], reach_probes[], flood_probes[], trick_probes[];

/* The outcome of a call that returns -1 and sets errno. */
int outcome_of(long returned);

int probe_main(int argc, char **argv);
