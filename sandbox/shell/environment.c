#include "sandbox/shell/environment.h"

#include "lib/base/file.h"
#include "lib/wire/agent.h"
#include "lib/wire/link.h"

#include <string.h>

/* The folders of listed programs come first, so that a virtualenv's python is the one that is found. */
const char *environment_search_path(Arena *arena, const Grant *grant) {
    for (size_t i = 0; i < grant->env.count; i++)
        if (text_equal(grant->env.items[i].key, "PATH"))
            return grant->env.items[i].value;
    Texts usual = TEXTS("/runtime/bin", "/usr/local/bin", "/usr/bin", "/bin");
    Texts folders = {0};
    for (size_t i = 0; i < grant->allowed_executables.count; i++) {
        const char *folder = path_directory(arena, grant->allowed_executables.items[i]);
        if (!texts_contain(usual, folder) && !texts_contain(folders, folder))
            PUSH(arena, &folders, folder);
    }
    for (size_t i = 0; i < usual.count; i++)
        PUSH(arena, &folders, usual.items[i]);
    return texts_join(arena, folders, ":");
}

/* Programs differ in which letter case they read. Node's fetch reads neither unless it is asked to, and Java
 * and Yarn have settings of their own. */
static void add_link_variables(Arena *arena, const Grant *grant, const char *url, Texts *entries) {
    const char *address = url + strlen("http://");
    address = text_before(arena, address, ":");
    const char *direct = text_format(arena, "localhost,127.0.0.1,::1,0.0.0.0,%s", address);
    const char *java =
        text_format(arena,
                    "-Dhttp.proxyHost=%s -Dhttp.proxyPort=%d -Dhttps.proxyHost=%s -Dhttps.proxyPort=%d "
                    "-Dhttp.nonProxyHosts=%s "
                    "-Daether.connector.http.useSystemProperties=true",
                    address, LINK_PORT, address, LINK_PORT, address);
    const TextPair variables[] = {
        {"CAPGATE_URL", url},        {"CAPGATE_TOKEN_FD", text_format(arena, "%d", PROGRAM_TOKEN_FD)},
        {"HTTP_PROXY", url},         {"http_proxy", url},
        {"HTTPS_PROXY", url},        {"https_proxy", url},
        {"NO_PROXY", direct},        {"no_proxy", direct},
        {"NODE_USE_ENV_PROXY", "1"}, {"JAVA_TOOL_OPTIONS", java},
        {"YARN_HTTP_PROXY", url},    {"YARN_HTTPS_PROXY", url},
    };
    for (size_t i = 0; i < COUNT(variables); i++)
        if (!text_pairs_have(grant->env, variables[i].key))
            PUSH(arena, entries, text_format(arena, "%s=%s", variables[i].key, variables[i].value));
}

const char *with_link_url(Arena *arena, const char *text, const char *link_url) {
    static const char mark[] = "${CAPGATE_URL}";
    Texts pieces = {0};
    for (const char *at; link_url && (at = strstr(text, mark)); text = at + strlen(mark))
        PUSH(arena, &pieces, text_from(arena, (Bytes){text, (size_t)(at - text)}));
    PUSH(arena, &pieces, text);
    return texts_join(arena, pieces, link_url ? link_url : "");
}

/* Those that a manifest cannot change. */
static TextPairs fixed_variables(Arena *arena, const Grant *grant, const OpAgent *agent) {
    TextPairs fixed = {0};
    PUSH(arena, &fixed, (TextPair){"RUN_ID", grant->run_id});
    if (agent)
        PUSH(arena, &fixed, (TextPair){"HOME", "/workspace/" AGENT_HOME});
    const OpTerminal *terminal = agent ? agent->terminal : NULL;
    if (terminal)
        PUSH(arena, &fixed, (TextPair){"TERM", terminal->term ? terminal->term : "xterm"});
    if (terminal && terminal->true_color)
        PUSH(arena, &fixed, (TextPair){"COLORTERM", "truecolor"});
    return fixed;
}

Texts environment_for(Arena *arena, const Grant *grant, const char *link_url, const OpAgent *agent) {
    bool has_tmp = mode_lets_programs_write_tmp(grant->mode) && (!agent || agent->own_tools);
    const TextPair defaults[] = {
        {"PATH", environment_search_path(arena, grant)},
        {"HOME", "/runtime/home"},
        {"TMPDIR", has_tmp ? "/workspace/tmp" : "/runtime/state"},
        {"LANG", "C.UTF-8"},
    };
    TextPairs fixed = fixed_variables(arena, grant, agent);
    Texts entries = {0};
    for (size_t i = 0; i < COUNT(defaults); i++)
        if (!text_pairs_have(grant->env, defaults[i].key) && !text_pairs_have(fixed, defaults[i].key))
            PUSH(arena, &entries, text_format(arena, "%s=%s", defaults[i].key, defaults[i].value));
    for (size_t i = 0; i < fixed.count; i++)
        PUSH(arena, &entries, text_format(arena, "%s=%s", fixed.items[i].key, fixed.items[i].value));
    for (size_t i = 0; i < grant->env.count; i++) {
        TextPair variable = grant->env.items[i];
        if (!text_pairs_have(fixed, variable.key))
            PUSH(arena, &entries,
                 text_format(arena, "%s=%s", variable.key, with_link_url(arena, variable.value, link_url)));
    }
    if (link_url)
        add_link_variables(arena, grant, link_url, &entries);
    return entries;
}
