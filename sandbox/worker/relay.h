/* Carries the asks of an egress process to a gateway, with a grant, and their answers back. That process
 * parses what a sandbox sends, so its asks are not read here, and it cannot choose the grant. */
#pragma once

#include "sandbox/worker/job.h"

typedef struct {
    Worker *worker;
    const char *gateway_id;
    Bytes grant_text;
    const Grant *session; /* the same grant, if it opened a process session; otherwise NULL */
    int link;
} Relay;

/* A task that serves job->link until the egress process is gone, or a browser's step is over. */
void job_relay(void *job);
/* A task that serves a process session's link, between its steps too, until the link ends. */
void session_relay(void *relay);
