#include "gateway/daemon/serve.h"
#include "lib/base/log.h"
#include "lib/base/no_exec.h"

int main(int argc, char **argv) {
    if (log_failure(exec_forbid(), "starting"))
        return 1;
    return gateway_main(argc, argv);
}
