/* The runner as a program: its command line, and the modes that it can be started in. A build has the modes
 * that its main() names, so a minimal one holds no code for the others. */
#pragma once

#include "runner/options.h"
#include "runner/runner.h"

typedef struct {
    Loop *loop;
    Arena *arena;
    Build build;
    RunnerOptions options;
    Texts words;
    Texts line;    /* all the arguments */
    int exit_code; /* for a mode that succeeds with a verdict */
} RunnerProgram;

typedef struct {
    const char *name;
    const char *summary;
    const char *arguments; /* NULL if it takes none */
    const Flag *flags;     /* NULL for a mode that needs no gateway */
    Result (*run)(RunnerProgram *program);
} RunnerMode;

extern const RunnerMode run_mode, exec_mode, mcp_mode, agent_mode, seal_mode;

/* `modes` ends with NULL; the first is taken when the command line names none. Returns the exit code. */
int program_main(const RunnerMode *const *modes, int argc, char **argv);

/* Enrols and registers as the flags say. The runner lasts as long as the program. */
MUST_USE Result program_connect(RunnerProgram *program, Runner **runner);
