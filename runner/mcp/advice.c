#include "runner/mcp/advice.h"

/* As libc, Node, curl, Go and Java put it. */
#define NO_NETWORK \
    TEXTS("Name or service not known", "Temporary failure in name resolution", "etwork is unreachable", \
          "ENOTFOUND", "EAI_AGAIN", "ENETUNREACH", "not resolve host", "n't resolve host", \
          "dial tcp: lookup", "UnknownHostException")
#define NOBODY_LISTENS TEXTS("onnection refused", "ECONNREFUSED", "Failed to connect to")
#define NO_SHADOW_MEMORY TEXTS("Sanitizer failed to allocate")

static bool says(const Json *result, Texts phrases) {
    Texts places = TEXTS("/stderr", "/stdout", "/error/message");
    for (size_t i = 0; i < places.count; i++)
        for (size_t k = 0; k < phrases.count; k++)
            if (bytes_contains(json_bytes(json_find(result, places.items[i])), bytes_of(phrases.items[k])))
                return true;
    return false;
}

static bool program_failed(const Json *result) {
    return json_int_or(json_get(result, "exitCode"), 0) != 0 || json_find(result, "/error/name");
}

/* It is offered only where the agent can also work with the process. */
static bool allows_background(const Manifest *manifest) {
    for (OpKind kind = OP_UNSET + 1; kind < OP_KIND_COUNT; kind++)
        if (manifest_allows_op(manifest, kind) && OP_TAKES(op_spec(kind), process_id))
            return true;
    return false;
}

static const char *network_to_ask_for(NetworkMode ceiling) {
    return network_mode_names[ceiling < NETWORK_ALLOWLIST ? ceiling : NETWORK_ALLOWLIST];
}

/* The gateway says to raise timeoutMs, which helps neither a server nor an installer that retries in silence.
 */
static const char *advice_after_timeout(Arena *arena, const Manifest *manifest, NetworkMode ceiling,
                                        const Op *op) {
    Texts advice = {0};
    if (op->network == NETWORK_OFF && !op->session_id && ceiling != NETWORK_OFF)
        PUSH(arena, &advice,
             text_format(arena, "The program had no network; to install or download, set network \"%s\".",
                         network_to_ask_for(ceiling)));
    if (OP_TAKES(op_spec(op->kind), background) && allows_background(manifest))
        PUSH(arena, &advice, "For a server or a watcher, which never ends, set background.");
    return advice.count > 0 ? texts_join(arena, advice, " ") : NULL;
}

const char *advice_after_failure(Arena *arena, const Manifest *manifest, SandboxMode mode, const Op *op,
                                 const Json *line) {
    const Json *result = json_get(line, "result");
    if (json_get_text(result, "connectUrl"))
        return text_format(
            arena,
            "You cannot do this yourself. Give the person this link, at which they connect their "
            "account, and make the call again once they have: %s",
            json_get_text(result, "connectUrl"));
    if (!op || !op_spec(op->kind)->runs_program || !program_failed(result))
        return NULL;
    NetworkMode ceiling = manifest_network_ceiling(manifest, mode);
    if (text_equal(json_get_text(line, "status"), op_status_names[STATUS_TIMEOUT]))
        return advice_after_timeout(arena, manifest, ceiling, op);
    bool refused = says(result, NOBODY_LISTENS);
    /* A registry on the host's loopback is refused by the sandbox's own. */
    if (op->network == NETWORK_OFF &&
        (says(result, NO_NETWORK) || (refused && says(result, manifest->allowed_domains)))) {
        if (ceiling == NETWORK_OFF)
            return "This run has no network, so trying again will not help.";
        return text_format(
            arena,
            op->session_id ? "A session has a network only if its first call asks for one. Make this call "
                             "with network \"%s\" and a new sessionId, or install with exec_argv and none."
                           : "The program had no network. Make the call again with network \"%s\".",
            network_to_ask_for(ceiling));
    }
    if (refused && !op->session_id && allows_background(manifest))
        return "A call without a sessionId has a localhost of its own. To reach a server that you started in "
               "the background, give its sessionId, which is \"default\" unless you named one.";
    if (says(result, NO_SHADOW_MEMORY))
        return "Where the host has no cgroups, the memory limit also counts what a sanitizer only reserves. "
               "Build without -fsanitize=address or thread; -fsanitize=undefined works.";
    return NULL;
}
