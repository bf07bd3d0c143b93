#include "runner/workdir/filter.h"

#include "policy/spelling.h"
#include "runner/draft.h"

#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { OPENING_SIZE = 1024, SNIFF_SIZE = 1024 * 1024, KEY_BODY_MIN = 40 };

/* In lower case, with a star at one end at most. */
// clang-format off
static const char *const secrets[] = {
    ".env", ".env.*", ".env-*", ".env_*", "*.env", ".envrc", ".dev.vars",
    "*.pem", "*.key", "*.p8", "*.p12", "*.pfx", "*.jks", "*.keystore", "*.keytab", "*.kdbx", "*.ppk", "*.ovpn",
    "id_rsa*", "id_dsa*", "id_ecdsa*", "id_ed25519*", ".ssh", ".gnupg", ".password-store",
    ".aws", ".azure", ".kube", ".docker", ".dockercfg", ".s3cfg", ".boto", "kubeconfig", "kubeconfig.*", "*.kubeconfig",
    ".netrc", "_netrc", ".npmrc", ".pypirc", ".pgpass", ".my.cnf", ".htpasswd", ".git-credentials", ".vault-token",
    "credentials.json", "application_default_credentials.json", "client_secret_*", "rclone.conf",
    "*.tfstate", "*.tfvars", "*.tfvars.json", ".terraformrc", "credentials.tfrc.json",
    ".bash_history", ".zsh_history", ".sh_history", ".history", "fish_history", ".python_history",
    ".node_repl_history", ".psql_history", ".mysql_history", ".sqlite_history", ".rediscli_history",
    NULL,
};
static const char *const tooling[] = {
    ".git", ".hg", ".svn", ".vscode", ".idea", ".mcp.json", ".claude", ".cursor", ".codex", ".gemini", NULL,
};
static const char *const bulk[] = {"node_modules", ".venv", "__pycache__", NULL};
/* What editors and people add to the name of a copy. A copy of a secret is one too. */
static const char *const copy_endings[] = {
    "~", "#", ".bak", ".backup", ".old", ".orig", ".save", ".swp", ".swo", ".tmp", " copy", NULL,
};
// clang-format on

static bool name_listed(const char *const *patterns, Bytes name) {
    for (; *patterns; patterns++) {
        const char *pattern = *patterns;
        if (pattern[0] != '*' && pattern[0] != name.data[0])
            continue;
        size_t size = strlen(pattern) - 1;
        if (pattern[0] == '*' ? name.size >= size && !memcmp(name.data + name.size - size, pattern + 1, size)
            : pattern[size] == '*' ? name.size >= size && !memcmp(name.data, pattern, size)
                                   : bytes_is(name, pattern))
            return true;
    }
    return false;
}

static bool name_is_secret(Bytes name) {
    if (name.size == 0)
        return false;
    if (name_listed(secrets, name) || bytes_contains(name, BYTES(".tfstate.")))
        return true;
    for (const char *const *ending = copy_endings; *ending; ending++) {
        size_t size = strlen(*ending);
        if (name.size <= size || memcmp(name.data + name.size - size, *ending, size) != 0)
            continue;
        Bytes original = {name.data, name.size - size};
        /* Emacs and Vim put a character in front, too. */
        if ((name.data[0] == '#' || name.data[0] == '.') && original.size > 1 &&
            name_listed(secrets, bytes_slice(original, 1, SIZE_MAX)))
            return true;
        return name_is_secret(original);
    }
    return false;
}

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
    AUTO_ARENA Arena *arena = patterns.count == 0 || spelling_is_ascii(path) ? NULL : arena_new();
    const char *folded = arena ? spelling_fold(arena, path) : NULL;
    for (size_t i = 0; i < patterns.count; i++)
        if (matches(patterns.items[i], path) ||
            (folded && matches(spelling_fold(arena, patterns.items[i]), folded)))
            return true;
    return false;
}

static const char *fold(Arena *arena, const char *text) {
    return spelling_is_ascii(text) ? text_lower(arena, text) : spelling_fold(arena, text);
}

static FilterVerdict name_judge(Bytes name) {
    if (name_is_secret(name))
        return FILTER_SECRET;
    if (name.size > 0 && name_listed(tooling, name))
        return FILTER_TOOLING;
    return name.size > 0 && name_listed(bulk, name) ? FILTER_BULK : FILTER_SHARED;
}

FilterVerdict filter_judge(const Filter *filter, const char *path) {
    AUTO_ARENA Arena *arena = arena_new();
    const char *folded = fold(arena, path);
    if (any_matches(filter->excludes, path) || strstr(folded, CONFLICT_MARK) ||
        text_starts_with(folded, DRAFT_PREFIX) || strstr(folded, "/" DRAFT_PREFIX))
        return FILTER_EXCLUDED;
    /* An include must name the withheld part or a folder above it: "*.json" does not open .vscode. */
    for (Bytes rest = bytes_of(path), name; bytes_split(&rest, '/', &name);) {
        FilterVerdict verdict = name_judge(bytes_of(fold(arena, text_from(arena, name))));
        Bytes so_far = {path, (size_t)(name.data + name.size - path)};
        if (verdict != FILTER_SHARED)
            return any_matches(filter->includes, text_from(arena, so_far)) ? FILTER_SHARED : verdict;
    }
    return FILTER_SHARED;
}

bool filter_shares(const Filter *filter, const char *path) {
    return filter_judge(filter, path) == FILTER_SHARED;
}

bool filter_shares_conflict_copy(const Filter *filter, const char *path) {
    const char *mark = strstr(path, CONFLICT_MARK);
    if (!mark)
        return false;
    AUTO_ARENA Arena *arena = arena_new();
    const char *digits = mark + strlen(CONFLICT_MARK);
    return *digits && digits[strspn(digits, "0123456789abcdef")] == '\0' &&
           !any_matches(filter->excludes, path) &&
           filter_shares(filter, text_from(arena, (Bytes){path, (size_t)(mark - path)}));
}

bool filter_allows(const void *filter, const char *path) {
    return filter_shares(filter, path);
}

const char *filter_withheld_part(Arena *arena, const Filter *filter, const char *path) {
    for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        const char *folder = text_from(arena, (Bytes){path, (size_t)(slash - path)});
        if (!filter_shares(filter, folder))
            return folder;
    }
    return path;
}

/* Past a file's opening, a key's heading counts only on a line of its own or before a body, as in a JSON
 * string. So source code that merely names the heading is shared. */
static bool holds_private_key(const char *text, size_t size) {
    Bytes opening = bytes_slice((Bytes){text, size}, 0, OPENING_SIZE);
    if (bytes_contains(opening, BYTES("-----BEGIN ")) && bytes_contains(opening, BYTES("PRIVATE KEY")))
        return true;
    Bytes begin = BYTES("-----BEGIN ");
    for (const char *at = text; (at = memmem(at, size - (size_t)(at - text), begin.data, begin.size));) {
        Bytes label = {at + begin.size, strspn(at + begin.size, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789 ")};
        at = label.data + label.size;
        if (!bytes_contains(label, BYTES("PRIVATE KEY")) || strncmp(at, "-----", 5) != 0)
            continue;
        const char *body = at + 5;
        if (*body == '\n' || *body == '\r' || (*body == '\\' && strcspn(body, " \"'\n") >= KEY_BODY_MIN))
            return true;
    }
    return false;
}

bool filter_hides_content(const Filter *filter, const char *path, int fd) {
    if (any_matches(filter->includes, path))
        return false;
    char *text = reallocate(NULL, SNIFF_SIZE + 1);
    ssize_t got = pread(fd, text, SNIFF_SIZE, 0);
    text[got < 0 ? 0 : got] = '\0';
    bool hidden = got < 0 || holds_private_key(text, (size_t)got);
    free(text);
    return hidden;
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
