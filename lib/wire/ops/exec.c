/* exec_argv: one program, named by its path and given its arguments apart. */
#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/wire/agent.h"
#include "lib/wire/built.h"
#include "lib/wire/ops/offer.h"
#include "lib/wire/session.h"

#include <string.h>

/* Linux refuses a longer single argument (MAX_ARG_STRLEN, with its NUL). */
#define ARGUMENT_MAX (128 * KIB - 1)

/* A toolchain's helpers, and the folders of its programs, cost a model more to read than they tell it. */
enum { PATHS_LISTED_MAX = 20 };

enum { TERM_MAX = 64 };

/* A terminal's name is looked up as a file, so it has no slash and no leading dot. */
static Result check_terminal(Arena *arena, void *value) {
    (void)arena;
    const char *term = ((const OpTerminal *)value)->term;
    if (term && (term[0] == '.' ||
                 term[strspn(term, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.+")]))
        return fail(REASON_INVALID_REQUEST,
                    "term is a name such as xterm-256color: letters, digits and - _ . +");
    return ok();
}

static const Field terminal_fields[] = {
    {INT_FIELD("rows", OpTerminal, rows), .required = true, .max = UINT16_MAX},
    {INT_FIELD("columns", OpTerminal, columns), .required = true, .max = UINT16_MAX},
    {TEXT_FIELD("term", OpTerminal, term), .min = 1, .max = TERM_MAX, .help = "The agent's TERM."},
    {BOOL_FIELD("trueColor", OpTerminal, true_color), .help = "Whether it shows 24-bit colours."},
    {0},
};
static const Shape terminal_shape = {
    .size = sizeof(OpTerminal), .fields = terminal_fields, .check = check_terminal};

static const Shape agent_shape = SHAPE(
    OpAgent,
    {BOOL_FIELD("ownTools", OpAgent, own_tools), .help = "Give it the workspace and the manifest's helpers."},
    {POINTER_FIELD("terminal", OpAgent, terminal, &terminal_shape),
     .help = "Without one, its streams are pipes."});

static Result check_agent(const Op *op) {
    if (!op->background || !text_equal(op->session_id, AGENT_SESSION_ID))
        return fail(REASON_INVALID_REQUEST,
                    "agent needs background, and the sessionId \"" AGENT_SESSION_ID "\"");
    if (op->cwd || op->input.data)
        return fail(REASON_INVALID_REQUEST,
                    "an agent takes no cwd or stdin: it starts in its home, or with ownTools in output/, and "
                    "its input is its runner's");
    return ok();
}

static Result check_exec(Arena *arena, void *value) {
    Op *op = value;
    if (op->agent) {
        TRY(check_agent(op));
        op->cwd = op->agent->own_tools ? "output" : AGENT_HOME;
    }
    if (op->background && !op->session_id)
        op->session_id = SESSION_ID_DEFAULT;
    TRY(op_check_session_id(op));
    int64_t total = 0;
    for (size_t i = 0; i < op->argv.count; i++) {
        int64_t length = (int64_t)strlen(op->argv.items[i]);
        if (length > ARGUMENT_MAX)
            return fail(REASON_TOO_LARGE,
                        "argv[%zu] is past Linux's limit of 128 KiB for one argument; pass "
                        "it as stdin, or write it to a file first",
                        i);
        total += length;
    }
    if (total > OP_ARGV_BYTES_MAX)
        return fail(REASON_TOO_LARGE,
                    "argv is larger than any gateway takes; pass the data as stdin or in a file");
    return workspace_directory(arena, op->cwd ? op->cwd : "", &op->cwd);
}

#define ARGUMENTS_HELP \
    "then one entry for each argument. No shell reads these: quotes, pipes, globs and $variables are plain " \
    "text."

static const Field exec_fields[] = {
    {TEXTS_FIELD("argv", Op, argv), .required = true, .min = 1, .max = OP_ARGV_ENTRIES_MAX,
     .help = "The program's absolute path, exactly as the manifest lists it, " ARGUMENTS_HELP},
    {TEXT_FIELD("cwd", Op, cwd), .help = "The working folder, under /workspace. Default /workspace."},
    {BYTES_FIELD("stdin", Op, input), .help = "Text for the program's standard input."},
    {ENUM_FIELD("network", Op, network, network_mode_names),
     .help = "The network that the program gets, up to the manifest's networkPolicy. Default off."},
    {INT_FIELD("timeoutMs", Op, timeout_ms), .min = 1, .max = 7 * DAY_MS, .fallback = OP_TIMEOUT_DEFAULT_MS,
     .help = "When to kill the program and its children. Default 30000."},
    {INT_FIELD("maxOutputBytes", Op, max_output_bytes), .min = 1,
     .help = "The most stdout and stderr to return, up to the manifest's maxOutputBytes; the whole of a "
             "longer one becomes an artifact."},
    {TEXT_FIELD("sessionId", Op, session_id),
     .help = "Run in this lasting sandbox, which is opened if need be. Its steps share processes, ports on "
             "localhost and temporary files."},
    {BOOL_FIELD("background", Op, background),
     .help = "Return at once with a processId, and leave the program running in the session (\"default\" if "
             "none is named). Use session_step to read its output, write to it, wait for it or stop it."},
    {POINTER_FIELD("agent", Op, agent, &agent_shape),
     .help = "The program is itself an agent, and is attached to the runner. `capgate agent` sends this."},
    {0},
};

static void offer_sessions(OpOffer *offer) {
    bool has_steps = manifest_allows_op(offer->manifest, OP_SESSION_STEP);
    if (!has_steps)
        offer_choices(offer, "background", (Texts){0});
    if (!has_steps && !manifest_allows_op(offer->manifest, OP_EXEC_CODE))
        offer_choices(offer, "sessionId", (Texts){0});
    buffer_append_text(&offer->description,
                       has_steps
                           ? " Its processes end with the call. To keep a server running, set "
                             "background; to reach it on localhost, give later calls the same sessionId."
                           : " Its processes end with the call.");
}

/* The MCP server completes a bare name. */
static void offer_programs(OpOffer *offer, Texts paths) {
    if (paths.count <= PATHS_LISTED_MAX) {
        offer_list(offer, "argv[0] must be exactly one of", paths);
        return;
    }
    Texts names = {0};
    for (size_t i = 0; i < paths.count; i++)
        if (!texts_contain(names, path_base(paths.items[i])))
            PUSH(offer->arena, &names, path_base(paths.items[i]));
    offer_list(offer, "argv[0] is one of these names", names);
    json_set_text(json_find(offer->schema, "/properties/argv"), "description",
                  "The program, " ARGUMENTS_HELP);
}

static void offer_exec(OpOffer *offer) {
    const Manifest *manifest = offer->manifest;
    Texts built = built_program_folders(offer->arena, manifest->environment, manifest->helper_executables);
    offer->unusable = !offer_has_programs(offer) && built.count == 0;
    if (offer->mode == SANDBOX_DANGER_FULL_ACCESS)
        buffer_append_text(&offer->description, " argv[0] is any program's absolute path.");
    else
        offer_programs(offer, manifest->allowed_executables);
    offer_list(offer, "It may also be the path of a program that was built or installed under", built);
    if (manifest->helper_executables.count <= PATHS_LISTED_MAX)
        offer_list(offer, "Those may in turn start", manifest->helper_executables);
    offer_sessions(offer);
    offer_choices(offer, "agent", (Texts){0});
    if (!mode_lets_programs_write_output(offer->mode))
        buffer_append_text(&offer->description, " In this run a program cannot write output/.");
    NetworkMode ceiling = manifest_network_ceiling(manifest, offer->mode);
    if (ceiling == NETWORK_OFF)
        buffer_append_text(&offer->description, " There is no network, so nothing can be installed.");
    else if (ceiling == NETWORK_ALLOWLIST)
        offer_list(offer, "With network \"allowlist\" it can reach", manifest->allowed_domains);
    offer_choices(
        offer, "network",
        (Texts){(const char **)network_mode_names, ceiling == NETWORK_OFF ? 0 : (size_t)ceiling + 1});
    offer->hints = (OpHints){.destructive = offer->has_workdir || ceiling != NETWORK_OFF,
                             .open_world = ceiling != NETWORK_OFF};
}

const OpSpec exec_argv_spec = {
    .help =
        "Run one allowed program in a sandbox, without a shell. It sees the run's files under /workspace. "
        "input/ is read-only. What it writes to output/, state/ and logs/ is kept; tmp/ is not.",
    .args = &(const Shape){.size = sizeof(Op), .fields = exec_fields, .check = check_exec},
    .handler = HANDLER_SHELL,
    .network = OP_NETWORK_AS_ASKED,
    .workspace = FILES_BY_MODE,
    .runs_program = true,
    .offer = offer_exec,
};
