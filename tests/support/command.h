/* Running programs from a test: to their end, or in the background with a pipe each way. */
#pragma once

#include "lib/process/child.h"
#include "tests/support/check.h"

typedef struct {
    int exit_code;
    const char *out;
    const char *err;
    Json *lines; /* an array of those lines of `out` that are JSON */
} Ran;

/* With our environment plus `environment` ("NAME=value"). `input` may be NULL. */
Ran run_program(Texts argv, Texts environment, const char *input);
#define run(...) run_program(TEXTS(__VA_ARGS__), (Texts){0}, NULL)

#define assert_exit(ran, code) \
    do { \
        Ran ended = (ran); \
        cr_assert(ended.exit_code == (code), "exit %d, wanted %d\nstdout: %.3000s\nstderr: %.3000s", \
                  ended.exit_code, code, ended.out, ended.err); \
    } while (0)

/* The capgate command exited 1, and named this reason. */
#define assert_command_fails(ran, reason) \
    do { \
        Ran refusal = (ran); \
        assert_exit(refusal, 1); \
        assert_mentions(refusal.err, "(" reason ")"); \
    } while (0)

/* A running program. It gets SIGTERM when the test ends. */
typedef struct Background Background;

Background *background_start(Texts argv, Texts environment);
pid_t background_pid(const Background *background);
void background_send(Background *background, const char *line); /* adds the newline */
/* The next line of its stdout; fails the test after 15 minutes, or at the end of the output. */
const char *background_line(Background *background);
bool background_has_line(Background *background); /* without waiting */
void background_end_input(Background *background);
Json *background_json(Background *background);
const char *background_errors(Background *background); /* its stderr so far */
/* Closes its stdin, sends the signal unless it is 0, and waits. `out` is what had not been read. */
Ran background_finish(Background *background, int signal);

Texts texts_then(Texts first, Texts second);
