#include "sandbox/supervisor/exchange_task.h"

#include "lib/base/file.h"
#include "sandbox/shell/content.h"
#include "sandbox/supervisor/open_files.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <string.h>

typedef struct {
    const SandboxJob *job;
    ExchangeTask task;
    int pack;
    Result packed;
    Omissions conflicts;
} Exchanging;

/* The sandbox's user may not read the tree, so the supervisor copies out what is needed. */
static void pack_contents(void *context) {
    Exchanging *exchanging = context;
    WorkspaceDelta contents = exchanging->task.exchange.contents;
    for (size_t i = 0; i < contents.count && succeeded(exchanging->packed); i++) {
        const WorkspaceEntry *file = &contents.items[i];
        AUTO_CLOSE int from = open_beneath(exchanging->job->snapshot.tree->folder, file->path, O_RDONLY, 0,
                                           RESOLVE_NO_SYMLINKS);
        exchanging->packed = from < 0 ? fail_errno("%s", file->path)
                                      : content_copy(from, 0, file->size, exchanging->pack, NULL);
    }
}

static Result exchange_in_child(void *context) {
    Exchanging *exchanging = context;
    const ExchangeTask *task = &exchanging->task;
    const Volume *volumes = exchanging->job->slot->volumes;
    AUTO_ARENA Arena *arena = arena_new();
    if (task->goes_out)
        TRY(exchange_carry_out(&task->exchange, volumes, task->held, exchanging->pack,
                               open_files_find(arena, task->proc)));
    return task->goes_back ? exchange_put_back(task->exchange.aside, volumes, &exchanging->conflicts) : ok();
}

static void tell_conflicts(SandboxJob *job, const Omissions *conflicts) {
    for (size_t i = 0; i < conflicts->count && i < VIOLATIONS_MAX; i++) {
        const char *name = conflicts->items[i].path;
        const char *path = text_from(
            job->arena, utf8_repair(job->arena, (Bytes){name, strnlen(name, sizeof conflicts->items->path)}));
        const char *message =
            text_format(job->arena,
                        "Another op changed a file that the session had changed too, or was "
                        "writing to. The session's version is now %s.",
                        path);
        job_add_violation(job,
                          (Violation){VIOLATION_PATH, path, reason_name(REASON_WORKSPACE_CONFLICT), message});
    }
}

Result exchange_task_run(SandboxJob *job, Allowance *allowance, ExchangeTask task, bool *broken) {
    const Exchange *exchange = &task.exchange;
    if (exchange->aside.count + exchange->removals.count + exchange->additions.count == 0)
        return ok();
    AUTO_CLOSE int pack = -1;
    if (exchange->contents.count > 0)
        TRY(host_scratch_file(job->slot->host, &pack));
    Exchanging exchanging = {job, task, pack, ok()};
    if (pack >= 0)
        task_aside(job->slot->host->loop, pack_contents, &exchanging);
    TRY(exchanging.packed);
    TRY(allowance_lift(allowance, exchange));
    Result done = slot_run_task(job->slot, (ChildTaskPlan){.function = exchange_in_child,
                                                           .context = &exchanging,
                                                           .fds = {pack, task.proc},
                                                           .answer = &exchanging.conflicts,
                                                           .answer_size = sizeof exchanging.conflicts});
    *broken |= failed(done);
    tell_conflicts(job, &exchanging.conflicts);
    return done;
}
