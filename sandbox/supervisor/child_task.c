#include "sandbox/supervisor/child_task.h"

#include "lib/base/file.h"

#include <linux/capability.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool close_others(const ChildTaskPlan *plan) {
    for (int from = STDERR_FILENO + 1;;) {
        int kept = -1;
        for (size_t i = 0; i < CHILD_TASK_FDS_MAX; i++)
            if (plan->fds[i] >= from && (kept < 0 || plan->fds[i] < kept))
                kept = plan->fds[i];
        if (kept < 0)
            return close_range((unsigned)from, ~0U, 0) == 0;
        if (kept > from && close_range((unsigned)from, (unsigned)kept - 1, 0) < 0)
            return false;
        from = kept + 1;
    }
}

static _Noreturn void perform(const ChildTaskPlan *plan, pid_t supervisor, Result *shared) {
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    /* In the supervisor's user namespace, a capability reaches no other user's files. */
    uint32_t kept = plan->reads_own && geteuid() != 0 ? CAP_TO_MASK(CAP_DAC_READ_SEARCH) : 0;
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {{.effective = kept, .permitted = kept}};
    if (close_others(plan) && (geteuid() != 0 || become_user(plan->uid, plan->uid)) &&
        syscall(SYS_capset, &header, sets) == 0 && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 &&
        getppid() == supervisor)
        *shared = plan->function(plan->context);
    else
        *shared = fail_errno("dropping privileges");
    if (plan->answer)
        memcpy(shared + 1, plan->answer, plan->answer_size);
    _exit(0);
}

Result child_task_start(const ChildTaskPlan *plan, ChildTask *task) {
    size_t size = sizeof(Result) + plan->answer_size;
    Result *shared = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED)
        return fail_errno("mmap");
    *task = (ChildTask){.shared = shared, .answer = plan->answer, .answer_size = plan->answer_size};
    pid_t supervisor = getpid(), pid = child_fork(NULL, &task->child);
    if (pid == 0)
        perform(plan, supervisor, shared);
    if (pid > 0)
        return ok();
    Result failure = fail_errno("starting a helper process");
    munmap(shared, size);
    return failure;
}

Result child_task_wait(Loop *loop, ChildTask *task) {
    child_wait(loop, &task->child, FOREVER);
    Result result = *task->shared;
    result.message[sizeof result.message - 1] = '\0';
    if (task->child.exit_code != 0 || result.reason == REASON_UNSET || result.reason >= REASON_COUNT)
        result = fail(REASON_INTERNAL, "A helper process ended with status %d.", task->child.exit_code);
    else if (task->answer)
        memcpy(task->answer, task->shared + 1, task->answer_size);
    munmap(task->shared, sizeof(Result) + task->answer_size);
    return result;
}

Result child_task_run(Loop *loop, const ChildTaskPlan *plan) {
    ChildTask task;
    TRY(child_task_start(plan, &task));
    return child_task_wait(loop, &task);
}

typedef struct {
    int folder;
    const char *name;
} Removal;

static Result remove_tree(void *context) {
    const Removal *removal = context;
    return tree_remove_at(removal->folder, removal->name);
}

Result child_task_remove(Loop *loop, uid_t uid, int folder, const char *name) {
    Removal removal = {folder, name};
    return child_task_run(
        loop, &(ChildTaskPlan){.function = remove_tree, .context = &removal, .uid = uid, .fds = {folder}});
}
