#include "sandbox/supervisor/chore.h"

#include "lib/base/file.h"

#include <linux/capability.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/* libc's own calls would try to change every thread of the supervisor, whose memory this child may share. */
bool become_user(uid_t uid) {
    return geteuid() != 0 ||
           (syscall(SYS_setgroups, 0, NULL) == 0 && syscall(SYS_setresgid, uid, uid, uid) == 0 &&
            syscall(SYS_setresuid, uid, uid, uid) == 0);
}

static bool close_others(const ChorePlan *plan) {
    for (int from = STDERR_FILENO + 1;;) {
        int kept = -1;
        for (size_t i = 0; i < CHORE_FDS_MAX; i++)
            if (plan->fds[i] >= from && (kept < 0 || plan->fds[i] < kept))
                kept = plan->fds[i];
        if (kept < 0)
            return close_range((unsigned)from, ~0U, 0) == 0;
        if (kept > from && close_range((unsigned)from, (unsigned)kept - 1, 0) < 0)
            return false;
        from = kept + 1;
    }
}

static _Noreturn void perform(const ChorePlan *plan, pid_t supervisor, Result *shared) {
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    /* In the supervisor's user namespace, a capability reaches no other user's files. */
    uint32_t kept = plan->reads_own && geteuid() != 0 ? CAP_TO_MASK(CAP_DAC_READ_SEARCH) : 0;
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {{.effective = kept, .permitted = kept}};
    signal(SIGINT, SIG_IGN);
    signal(SIGTERM, SIG_IGN);
    if (close_others(plan) && become_user(plan->uid) && syscall(SYS_capset, &header, sets) == 0 &&
        prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == supervisor)
        *shared = plan->function(plan->context);
    else
        *shared = fail_errno("dropping privileges");
    if (plan->answer)
        memcpy(shared + 1, plan->answer, plan->answer_size);
    _exit(0);
}

Result chore_start(const ChorePlan *plan, Chore *chore) {
    size_t size = sizeof(Result) + plan->answer_size;
    Result *shared = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED)
        return fail_errno("mmap");
    pid_t supervisor = getpid(), pid = fork();
    if (pid == 0)
        perform(plan, supervisor, shared);
    int pidfd = pid < 0 ? -1 : (int)syscall(SYS_pidfd_open, pid, 0);
    if (pidfd < 0) {
        Result failure = fail_errno("starting a helper process");
        if (pid > 0 && kill(pid, SIGKILL) == 0)
            waitpid(pid, NULL, 0);
        munmap(shared, size);
        return failure;
    }
    *chore = (Chore){{.pid = pid, .pidfd = pidfd}, shared, plan->answer, plan->answer_size};
    return ok();
}

Result chore_wait(Loop *loop, Chore *chore) {
    child_wait(loop, &chore->child, FOREVER);
    Result result = *chore->shared;
    result.message[sizeof result.message - 1] = '\0';
    if (chore->child.exit_code != 0 || result.reason == REASON_UNSET || result.reason >= REASON_COUNT)
        result = fail(REASON_INTERNAL, "A helper process ended with status %d.", chore->child.exit_code);
    else if (chore->answer)
        memcpy(chore->answer, chore->shared + 1, chore->answer_size);
    munmap(chore->shared, sizeof(Result) + chore->answer_size);
    return result;
}

Result chore_run(Loop *loop, const ChorePlan *plan) {
    Chore chore;
    TRY(chore_start(plan, &chore));
    return chore_wait(loop, &chore);
}

typedef struct {
    int folder;
    const char *name;
} Removal;

static Result remove_tree(void *context) {
    const Removal *removal = context;
    return tree_remove_at(removal->folder, removal->name);
}

Result chore_remove(Loop *loop, uid_t uid, int folder, const char *name) {
    Removal removal = {folder, name};
    return chore_run(loop,
                     &(ChorePlan){.function = remove_tree, .context = &removal, .uid = uid, .fds = {folder}});
}
