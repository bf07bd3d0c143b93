/* A person with a token, who calls a stack's people listener or runs the capgate command. */
#pragma once

#include "runner/remote.h"
#include "tests/support/stack.h"

typedef struct {
    const Stack *stack;
    const char *token_id;
    const char *token_file;
    Remote remote;
} Person;

/* Each of `roles` is ROLE or ORG:ROLE. */
Person *person_new(const Stack *stack, const char *name, Texts roles);
/* The reply; for a problem, {"problem": REASON, "detail": MESSAGE}. `body` has ' for ", and may be NULL. */
Json *person_call(Person *person, const char *method, const char *path, const char *body);
Ran person_command(const Person *person, const char *input, Texts arguments);
#define person_runs(person, ...) person_command(person, NULL, TEXTS(__VA_ARGS__))
