#include "lib/base/no_exec.h"

#include <errno.h>
#include <seccomp.h>

/* Another architecture's entry has other numbers, so all of its calls are refused. */
Result exec_forbid(void) {
    const uint32_t refuse = SCMP_ACT_ERRNO(EPERM);
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    bool loaded = filter && seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, refuse) == 0 &&
                  seccomp_attr_set(filter, SCMP_FLTATR_CTL_TSYNC, 1) == 0 &&
                  seccomp_rule_add(filter, refuse, SCMP_SYS(execve), 0) == 0 &&
                  seccomp_rule_add(filter, refuse, SCMP_SYS(execveat), 0) == 0 && seccomp_load(filter) == 0;
    Result result = loaded ? ok() : fail_errno("cannot load the seccomp filter that bars starting programs");
    seccomp_release(filter);
    return result;
}
