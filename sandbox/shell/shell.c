#include "sandbox/shell/shell.h"

#include "lib/base/file.h"
#include "sandbox/shell/artifacts.h"
#include "sandbox/shell/content.h"
#include "sandbox/shell/program.h"
#include "sandbox/shell/steps.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#define SETUP_BYTES_MAX (8 * MIB)
#define ORDER_BYTES_MAX (GRANT_BYTES_MAX + 4 * JSON_BODY_MAX)

/* Not being dumpable is what keeps a program, which has the same uid, from this process's descriptors. */
static Result confine(Shell *shell) {
    if (prctl(PR_SET_DUMPABLE, 0) < 0 || fcntl(SHELL_CONTROL_FD, F_SETFD, FD_CLOEXEC) < 0)
        return fail_errno("hiding the control socket");
    Bytes text, filter;
    TRY(fd_read_all(shell->arena, SHELL_SETUP_FD, SETUP_BYTES_MAX, &text));
    TRY(fd_read_all(shell->arena, SHELL_FILTER_FD, SETUP_BYTES_MAX, &filter));
    if (close_range(SHELL_SETUP_FD, ~0U, 0) < 0)
        return fail_errno("close_range");
    umask(022);
    TRY(shape_parse(shell->arena, &shell_setup_shape, text, &shell->setup));
    TRY(executables_prepare(shell->arena, &shell->setup, &shell->executables));
    return denials_listen(shell->arena, filter, &shell->executables, &shell->starts, &shell->denials);
}

/* While the shell waits for its order, its parent changes from bwrap to the supervisor. It runs nothing
 * meanwhile, and ends if the control socket does. */
static Result die_with_parent(bool wanted) {
    return prctl(PR_SET_PDEATHSIG, wanted ? SIGKILL : 0) < 0 ? fail_errno("PR_SET_PDEATHSIG") : ok();
}

/* An agent opens a session of its own, and is the only program that an op starts or feeds there. */
static Result check_agent(const Shell *shell) {
    const SessionTerms *session = shell->grant.session;
    const Op *op = &shell->op;
    bool agreed =
        op->agent
            ? session && session->agent && shell->terminal >= 0 && session->own_tools == op->agent->own_tools
            : shell->starts.file < 0 || !(op_spec(op->kind)->runs_program || op->step == STEP_WRITE);
    return agreed ? ok() : fail(REASON_GRANT_INVALID, "An agent's session is for that one agent alone.");
}

static Result verify_order(Shell *shell, Arena *arena, const ShellMessage *release, int fd) {
    Bytes order;
    TRY(fd_read_all(arena, fd, ORDER_BYTES_MAX, &order));
    Bytes request = bytes_slice(order, (size_t)release->number, order.size);
    Bytes keys = shell->setup.grant_keys;
    PublicKeys trusted = {(PublicKey *)keys.data, keys.size / sizeof(PublicKey)};
    TRY(grant_open(arena, bytes_slice(order, 0, (size_t)release->number), trusted, &shell->grant));
    TRY(grant_check(&shell->grant, shell->setup.start_id, hash_of(request), release->detail));
    TRY(op_parse(arena, request, &shell->op));
    if (shell->op.kind != shell->grant.op)
        return fail(REASON_GRANT_INVALID, "The grant is for another kind of op.");
    TRY(check_agent(shell));
    if (shell->grant.resolved_path)
        shell->op.path = shell->grant.resolved_path;
    return ok();
}

Result shell_take_message(Shell *shell, Arena *arena, ShellMessageType *type) {
    ShellMessage message;
    AUTO_CLOSE int fd = -1;
    TRY(shell_receive(SHELL_CONTROL_FD, &message, &fd, &(pid_t){0}));
    *type = (ShellMessageType)message.type;
    if (message.type == SHELL_CONTENT)
        shell->content = fd_take(&fd);
    if (message.type == SHELL_OUTPUT) {
        fd_close(&shell->outputs[message.number != 0]);
        shell->outputs[message.number != 0] = fd_take(&fd);
    }
    if (message.type == SHELL_TERMINAL)
        shell->terminal = fd_take(&fd);
    if (message.type == SHELL_STARTS)
        shell->starts.file = fd_take(&fd);
    if (message.type == SHELL_LINK)
        shell->link = (ProgramLink){text_copy(shell->arena, message.text), fd_take(&fd)};
    if (message.type != SHELL_RELEASE)
        return ok();
    TRY(die_with_parent(true));
    return verify_order(shell, arena, &message, fd);
}

Result shell_await_order(Shell *shell, Arena *arena) {
    for (ShellMessageType type = 0; type != SHELL_RELEASE;)
        TRY(shell_take_message(shell, arena, &type));
    return ok();
}

static ShellFileOp *const file_ops[OP_KIND_COUNT] = {
    [OP_ARTIFACT_READ] = shell_artifact_read,
    [OP_ARTIFACT_WRITE] = shell_artifact_write,
    [OP_ARTIFACT_LIST] = shell_artifact_list,
    [OP_ARTIFACT_EDIT] = shell_artifact_edit,
};

static Result serve(Shell *shell, ShellBrowser *browse, ShellMessage *last) {
    TRY(confine(shell));
    TRY(die_with_parent(false));
    TRY(shell_send(SHELL_CONTROL_FD, &(ShellMessage){.type = SHELL_READY}, -1));
    TRY(shell_await_order(shell, shell->arena));
    if (op_spec(shell->op.kind)->handler == HANDLER_BROWSER)
        return browse(shell);
    if (shell->grant.session)
        return steps_serve(shell);
    if (op_spec(shell->op.kind)->runs_program) {
        int status = 0;
        TRY(program_run(shell, &status));
        *last = (ShellMessage){.type = SHELL_EXITED, .number = status};
        return ok();
    }
    if (!file_ops[shell->op.kind])
        return fail(REASON_GRANT_INVALID, "%s is not an op for the shell.", op_names[shell->op.kind]);
    AUTO_CLOSE int workspace = open("/workspace", O_PATH | O_DIRECTORY | O_CLOEXEC);
    Json *result = json_new_object(shell->arena);
    TRY(file_ops[shell->op.kind](shell, workspace, result));
    *last = (ShellMessage){.type = SHELL_ANSWERED};
    return fd_write_all(STDOUT_FILENO, json_compact(shell->arena, result));
}

int shell_main(ShellBrowser *browse) {
    if (getpid() != 1) {
        fputs("capgate-shell is started by capgate-supervisor, inside a sandbox. To run a program there, use "
              "`capgate exec`.\n",
              stderr);
        return 2;
    }
    AUTO_ARENA Arena *arena = arena_new();
    Shell shell = {.arena = arena, .content = -1, .outputs = {-1, -1}, .terminal = -1, .starts.file = -1};
    ShellMessage last = {0};
    Result served = serve(&shell, browse, &last);
    if (failed(served)) {
        last = (ShellMessage){.type = SHELL_REFUSED, .number = served.reason};
        snprintf(last.text, sizeof last.text, "%s", served.message);
    }
    return failed(shell_send(SHELL_CONTROL_FD, &last, -1)) || failed(served);
}
