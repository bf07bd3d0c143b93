#include "lib/base/log.h"
#include "lib/base/no_exec.h"
#include "sandbox/worker/worker.h"

int main(int argc, char **argv) {
    if (log_failure(exec_forbid(), "starting"))
        return 1;
    return worker_main(argc, argv);
}
