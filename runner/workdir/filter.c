#include "runner/workdir/filter.h"

#include "policy/spelling.h"
#include "runner/draft.h"

#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// clang-format off
static const char *const out_by_default[] = {
    /* Secrets. */
    ".env", ".env.*", "*.env", "*.pem", "*.key", "*.p12", "*.pfx", "*.jks", "*.keystore", "*.kdbx", "*.ppk",
    "id_rsa*", "id_dsa*", "id_ecdsa*", "id_ed25519*", ".ssh", ".gnupg", ".aws", ".azure", ".kube", ".docker",
    ".netrc", ".npmrc", ".pypirc", ".pgpass", ".git-credentials", "credentials.json", "*.tfstate", "*.tfstate.*",
    /* What the person's own tools would run or obey without asking. */
    ".git", ".hg", ".svn", ".envrc", ".vscode", ".idea", ".mcp.json", ".claude", ".cursor", ".codex", ".gemini",
    /* Bulk that can be made again. */
    "node_modules", ".venv", "__pycache__",
    NULL,
};
// clang-format on

static const char *const our_own[] = {DRAFT_PREFIX "*", "*" CONFLICT_MARK "*", NULL};

static bool matches(const char *pattern, const char *path) {
    char trimmed[PATH_MAX];
    snprintf(trimmed, sizeof trimmed, "%.*s", (int)strlen(pattern) - text_ends_with(pattern, "/"), pattern);
    int flags = FNM_CASEFOLD | FNM_PATHNAME | FNM_LEADING_DIR;
    if (strchr(trimmed, '/'))
        return fnmatch(trimmed + (trimmed[0] == '/'                 ? 1
                                  : text_starts_with(trimmed, "./") ? 2
                                                                    : 0),
                       path, flags) == 0;
    for (const char *part = path; part; part = strchr(part, '/') ? strchr(part, '/') + 1 : NULL)
        if (fnmatch(trimmed, part, flags) == 0)
            return true;
    return false;
}

/* fnmatch() compares bytes, and knows the case of ASCII letters alone. */
static bool any_matches(Texts patterns, const char *path) {
    AUTO_ARENA Arena *arena = spelling_is_ascii(path) ? NULL : arena_new();
    const char *folded = arena ? spelling_fold(arena, path) : NULL;
    for (size_t i = 0; i < patterns.count; i++)
        if (matches(patterns.items[i], path) ||
            (folded && matches(spelling_fold(arena, patterns.items[i]), folded)))
            return true;
    return false;
}

bool filter_shares(const Filter *filter, const char *path) {
    if (any_matches(filter->excludes, path) || any_matches(texts_of(our_own), path))
        return false;
    return any_matches(filter->includes, path) || !any_matches(texts_of(out_by_default), path);
}

bool filter_hides_content(const Filter *filter, const char *path, Bytes start) {
    return bytes_contains(start, BYTES("-----BEGIN ")) && bytes_contains(start, BYTES("PRIVATE KEY")) &&
           !any_matches(filter->includes, path);
}

const char *filter_pattern_for(Arena *arena, const char *folder, const char *path) {
    char top[PATH_MAX];
    char inner[PATH_MAX];
    if (!realpath(folder, top) || !realpath(path, inner))
        return NULL;
    size_t top_size = text_equal(top, "/") ? 0 : strlen(top);
    if (text_equal(top, inner))
        return "*";
    if (strncmp(inner, top, top_size) != 0 || inner[top_size] != '/')
        return NULL;
    char *pattern = arena_alloc(arena, 2, sizeof inner);
    char *end = pattern;
    for (const char *at = inner + top_size; *at; at++) {
        if (strchr("*?[\\", *at))
            *end++ = '\\';
        *end++ = *at;
    }
    return pattern;
}
