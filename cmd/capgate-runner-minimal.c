/* The runner with nothing but the JSON-lines protocol, for `capgate runner build --minimal`. */
#include "runner/program.h"

int main(int argc, char **argv) {
    return program_main((const RunnerMode *const[]){&run_mode, &seal_mode, NULL}, argc, argv);
}
