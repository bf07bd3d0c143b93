/* The runner. `capgate runner build` appends a seal to a copy of it; without one it does nothing. */
#include "runner/program.h"

int main(int argc, char **argv) {
    return program_main(
        (const RunnerMode *const[]){&run_mode, &exec_mode, &mcp_mode, &agent_mode, &seal_mode, NULL}, argc,
        argv);
}
