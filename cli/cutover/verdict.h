/* GO or NO_GO, with each reason and its cure, as `capgate doctor` and `capgate cutover` give it. */
#pragma once

#include "cli/command.h"
#include "lib/wire/supervision.h"

const char *verdict_name(Shortfalls shortfalls);
Texts verdict_reasons(Arena *arena, Shortfalls shortfalls); /* each once */
/* `verdict`, `reasons` and `shortfalls`. */
Json *verdict_json(Arena *arena, Shortfalls shortfalls);
/* Lines for a person, each ending in a newline. */
void verdict_describe(Buffer *out, const Shortfall *shortfall);
/* Prints it, and makes NO_GO the command's failure. */
void verdict_print(Cli *cli, Shortfalls shortfalls, const char *when_go);
