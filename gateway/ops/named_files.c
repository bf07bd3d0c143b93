#include "gateway/ops/named_files.h"

#include "lib/base/map.h"
#include "lib/store/approvals.h"

#include <limits.h>
#include <string.h>

enum { PATHS_MAX = 2000, STEPS_MAX = 100000, LINKS_MAX = 10000, HOPS_MAX = 40 };
/* What ends a path in an option's value or in a program's text. */
#define WORD_ENDS " \t\r\n\"'`=,;:@()[]{}<>|&"
/* What ends one that holds spaces or brackets. */
#define PHRASE_ENDS "\r\n\"'`="

/* What programs run or obey as they start, though nobody names it. */
static const char *const startup_patterns[] = {
    "/(site|user)customize(\\.pyc?|/__init__\\.pyc?)?$", /* Python's, in any environment */
    "/(site|dist)-packages(/[^/]+\\.pth)?$",
    "^state/([^/]+/)?\\.[^/]+$", /* .gitconfig, .npmrc, .profile and the like, in a home folder */
    "^state/([^/]+/)?\\.(config/|ssh/|pip/|cargo/config)",
    NULL,
};

typedef struct {
    Arena *arena;
    Map *links; /* the snapshot's: from each path to its target */
    Map *seen;
    Texts paths;
    Texts folders;  /* those of the paths whose contents count as named */
    Texts followed; /* links */
    size_t steps;
    size_t hops; /* links followed for the present word */
} Mentions;

static bool overflowed(const Mentions *mentions) {
    return mentions->paths.count + mentions->folders.count >= PATHS_MAX || mentions->steps >= STEPS_MAX;
}

/* The workspace path of an absolute one, or NULL. */
static const char *inside(Arena *arena, const char *absolute) {
    const char *path = "";
    return succeeded(workspace_folder_path(arena, absolute, &path)) && *path ? path : NULL;
}

/* Where `word` leads from the absolute folder `at`, through links as the kernel would go. The root is "". */
static const char *walk(Mentions *mentions, Arena *arena, const char *at, Bytes word) {
    at = bytes_starts_with(word, "/") ? "" : at;
    for (Bytes step; mentions->steps++ < STEPS_MAX && bytes_split(&word, '/', &step);) {
        if (step.size == 0 || bytes_is(step, "."))
            continue;
        if (bytes_is(step, "..")) {
            at = text_from(arena, (Bytes){at, *at ? (size_t)(strrchr(at, '/') - at) : 0});
            continue;
        }
        const char *next = text_format(arena, "%s/%.*s", at, BYTES_FORMAT(step));
        if (strlen(next) > WORKSPACE_PATH_MAX)
            return ""; /* nothing lies so deep */
        const char *path = map_count(mentions->links) ? inside(arena, next) : NULL;
        const char *target = path ? map_get(mentions->links, bytes_of(path)) : NULL;
        if (target && mentions->followed.count < NAMED_FILES_MAX && !texts_contain(mentions->followed, path))
            PUSH(mentions->arena, &mentions->followed, text_copy(mentions->arena, path));
        at = target && mentions->hops++ < HOPS_MAX ? walk(mentions, arena, at, bytes_of(target)) : next;
    }
    return at;
}

static void mention(Mentions *mentions, const char *base, Bytes word, bool with_contents) {
    if (word.size == 0 || word.size > PATH_MAX || overflowed(mentions))
        return;
    AUTO_ARENA Arena *scratch = arena_new();
    mentions->hops = 0;
    const char *path = inside(scratch, walk(mentions, scratch, base, word));
    if (path && !map_put(mentions->seen, bytes_of(path), mentions))
        PUSH(mentions->arena, &mentions->paths, text_copy(mentions->arena, path));
    if (path && with_contents && !texts_contain(mentions->folders, path))
        PUSH(mentions->arena, &mentions->folders, text_copy(mentions->arena, path));
}

static void mention_pieces(Mentions *mentions, const char *base, Bytes text, const char *ends) {
    for (size_t start = 0, at = 0; at <= text.size && !overflowed(mentions); at++)
        if (at == text.size || strchr(ends, text.data[at])) {
            mention(mentions, base, bytes_slice(text, start, at - start), false);
            start = at + 1;
        }
}

static void mention_words(Mentions *mentions, const char *base, Bytes text) {
    mention_pieces(mentions, base, text, WORD_ENDS);
    mention_pieces(mentions, base, text, PHRASE_ENDS);
}

/* The module of `-m NAME` or `-mNAME` at argv[i], also after other letters as in `-um NAME`; or NULL. */
static const char *module_at(Texts argv, size_t i) {
    const char *word = argv.items[i];
    if (*word != '-')
        return NULL;
    word += 1 + strspn(word + 1, "bBdEiIOPqRsSuvx");
    if (*word != 'm')
        return NULL;
    return word[1] ? word + 1 : i + 1 < argv.count ? argv.items[i + 1] : NULL;
}

/* As in `python3 -m input.close`. */
static void mention_module(Mentions *mentions, const char *base, const char *module) {
    char *path = text_copy(mentions->arena, module);
    for (char *dot; (dot = strchr(path, '.'));)
        *dot = '/';
    mention(mentions, base, bytes_of(path), true);
    mention(mentions, base, bytes_of(text_format(mentions->arena, "%s.py", path)), false);
}

/* What a link in a named folder leads to is named too. */
static void mention_linked(Mentions *mentions, WorkspaceFiles links) {
    for (size_t i = 0; i < mentions->folders.count; i++) {
        const char *prefix = text_format(mentions->arena, "%s/", mentions->folders.items[i]);
        for (size_t k = 0; k < links.count && !overflowed(mentions); k++)
            if (text_starts_with(links.items[k].entry.path, prefix))
                mention(mentions, "/workspace", bytes_of(links.items[k].entry.path), true);
    }
}

static void mention_arguments(Mentions *mentions, const Op *exec) {
    const char *cwd = walk(mentions, mentions->arena, "", bytes_of(exec->cwd));
    for (size_t i = 0; i < exec->argv.count; i++) {
        Bytes word = bytes_of(exec->argv.items[i]);
        mention(mentions, cwd, word, true);
        if (bytes_starts_with(word, "-")) /* as in -finput/rules.awk */
            mention(mentions, cwd, bytes_slice(word, 2, word.size), false);
        const char *module = module_at(exec->argv, i);
        if (module && strlen(module) <= WORKSPACE_PATH_MAX && !overflowed(mentions))
            mention_module(mentions, cwd, module);
    }
    for (size_t i = 0; i < exec->argv.count; i++)
        mention_words(mentions, cwd, bytes_of(exec->argv.items[i]));
    mention_words(mentions, cwd, exec->input);
}

static Result mention_startup_files(Tx *tx, const char *run_id, int64_t version, Mentions *mentions,
                                    NamedFiles *named) {
    WorkspaceFiles found;
    const char *pattern = texts_join(mentions->arena, texts_of(startup_patterns), "|");
    TRY(snapshot_matching(tx, run_id, version, pattern, NAMED_FILES_MAX + 1, &found));
    named->more = found.count > NAMED_FILES_MAX;
    for (size_t i = 0; i < found.count - named->more; i++) {
        const WorkspaceEntry *entry = &found.items[i].entry;
        PUSH(mentions->arena, &named->startup, entry->path);
        mention(mentions, "/workspace", bytes_of(entry->path), entry->kind == ENTRY_LINK);
    }
    return ok();
}

Result named_files_find(Tx *tx, const char *run_id, int64_t version, const Op *op, NamedFiles *named) {
    *named = (NamedFiles){0};
    if (version > 0 && op->path) {
        WorkspaceResolution resolution;
        TRY(workspace_resolve(tx, run_id, version, op->path, &resolution));
        named->resolved_path = resolution.elsewhere;
    }
    bool runs_program = op_spec(op->kind)->runs_program;
    if (version == 0 || !(runs_program || op_reads_file(op)))
        return ok();
    Mentions mentions = {tx_arena(tx), map_new_in(tx_arena(tx)), map_new_in(tx_arena(tx))};
    WorkspaceFiles links;
    TRY(snapshot_links(tx, run_id, version, LINKS_MAX + 1, &links));
    for (size_t i = 0; i < links.count; i++)
        map_put(mentions.links, bytes_of(links.items[i].entry.path), (void *)links.items[i].entry.target);
    if (runs_program) {
        mention_arguments(&mentions, op);
        TRY(mention_startup_files(tx, run_id, version, &mentions, named));
    } else {
        mention(&mentions, "/workspace", bytes_of(op->path), false);
    }
    mention_linked(&mentions, links);
    if (runs_program)
        named->links = mentions.followed;
    if (mentions.paths.count > 0)
        TRY(snapshot_files_at(tx, run_id, version, mentions.paths, mentions.folders, NAMED_FILES_MAX + 1,
                              &named->files));
    named->more |= overflowed(&mentions) || links.count > LINKS_MAX || named->files.count > NAMED_FILES_MAX;
    named->files.count -= named->files.count > NAMED_FILES_MAX;
    return ok();
}
