/* A kept-alive TLS connection that posts as cheaply as wrk does, but can show a client certificate. With
 * libcurl, making the load would take a quarter of the processors that the gateway and its database are
 * measured on. */
#pragma once

#include "runner/runner.h"

typedef struct Poster Poster;

/* To the runner's gateway, as that runner. It closes with the test's arena. */
Poster *poster_connect(const Runner *runner);
/* The body of the reply, which must be a 200; it lasts until the next call. */
Bytes poster_post(Poster *poster, Loop *loop, const char *path, const char *body);
