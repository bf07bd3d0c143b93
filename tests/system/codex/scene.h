/* The real Codex under `capgate agent`, with the test in the model's place: each turn is dictated to
 * tests/mocks/puppet.py, which reports what Codex sent back. */
#pragma once

#include "tests/support/stack.h"

#define MODEL_KEY "sk-canary-model-7Qx2Vb9kZ4mW1tR8yH3"
#define VENDOR_KEY "canary-vendor-5Lp0Xc6nB2sD9fG4jK7"
#define HOME_KEY "canary-home-3Tz8Ye1uI6oA4qS0wN5"
#define SALARY "canary-salary-91250"

typedef struct {
    Stack *stack;
    bool own_tools;
    const char *home, *project;            /* on this host */
    const char *model, *vendor, *stranger; /* URLs; the last is on no list */
    Background *puppet, *codex;
} Scene;

/* Puts it on the PATH, or skips the test if it has not been fetched. */
void codex_install(void);
/* The coding preset with Codex's recipe and a vendor's tool `refund`, and a home folder with keys in it. */
Scene scene_prepare(bool own_tools);
/* `flags` are capgate's, and `arguments` Codex's. */
void codex_start(Scene *scene, Texts flags, Texts arguments);
/* The model says this, and Codex exits with 0. */
Ran codex_finish(Scene *scene, const char *words);

/* Waits for Codex's next request, and gives what is new in it. */
const char *model_hears(Scene *scene);
/* A turn that calls one of capgate's tools. Its result will be heard once it has ended. */
void model_calls(Scene *scene, const char *tool, const Json *arguments);
/* The same, but it gives the result, which is `pending` if a person must decide. */
Json *model_call(Scene *scene, const char *tool, const Json *arguments);
/* The result of a call that was pending. */
Json *model_awaits(Scene *scene, const Json *pending);
/* Runs a program, with Codex's own shell if it has one and else as an op. Gives all that it printed. */
const char *model_runs(Scene *scene, Texts argv);
/* A turn of JavaScript, which is how Codex's models call tools; and what it gives. */
const char *model_evaluates(Scene *scene, const char *expression);

/* Waits for the one approval that is pending. */
Json *person_sees(const Scene *scene);
