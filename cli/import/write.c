/* Plans an import against the folder's present files, and then carries it out. */
#include "cli/config/source.h"
#include "cli/import/manifest_text.h"
#include "cli/import/merge.h"
#include "cli/import/report.h"
#include "cli/import/staging.h"
#include "cli/print.h"
#include "lib/base/file.h"
#include "lib/base/map.h"
#include "lib/wire/manifest.h"

#include <fcntl.h>
#include <sys/file.h>

/* For each source, the fingerprints of each of its files. */
#define RECORD_FILE "imports.json"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

typedef struct {
    Arena *arena;
    const char *folder;
    Import import;
    Map *present;  /* by path: the Source of each file of tools/ that the import has not come to yet */
    Map *recorded; /* by path: the last import's fingerprints */
    Map *reads;    /* by name */
    Json *record;  /* this import's */
    StagedFiles files, removals;
    Texts allowed, added, removed;
    Json *changed;
    int64_t unchanged;
    const char *made_shared; /* a file that would go from each person's account to the org's */
} ImportPlan;

#define NOTE(plan, ...) PUSH((plan)->arena, &(plan)->import.notes, text_format((plan)->arena, __VA_ARGS__))

static const char *tool_path(Arena *arena, const char *name) {
    return text_format(arena, "tools/%s.json", name);
}

static Result load_object(const ImportPlan *plan, const char *path, Source *source) {
    TRY(source_load(plan->arena, path_join(plan->arena, plan->folder, path), source));
    if (json_type(source->json) != JSON_OBJECT)
        return fail(REASON_INVALID_REQUEST, "%s: must be a JSON object", source->path);
    return ok();
}

static Result load_if_there(const ImportPlan *plan, const char *path, Source *source) {
    *source = (Source){0};
    return file_exists(path_join(plan->arena, plan->folder, path)) ? load_object(plan, path, source) : ok();
}

static Result load_tools(ImportPlan *plan) {
    const char *folder = path_join(plan->arena, plan->folder, "tools");
    Texts names = {0};
    if (file_exists(folder))
        TRY(directory_list_at(plan->arena, AT_FDCWD, folder, &names));
    for (size_t i = 0; i < names.count; i++) {
        if (names.items[i][0] == '.' || !text_ends_with(names.items[i], ".json"))
            continue;
        const char *path = path_join(plan->arena, "tools", names.items[i]);
        Source *source = NEW(plan->arena, Source);
        TRY(load_object(plan, path, source));
        map_put(plan->present, bytes_of(path), source);
    }
    return ok();
}

static bool is_own(const ImportPlan *plan, const Source *source) {
    return text_equal(json_get_text(source->json, "importedFrom"), plan->import.source);
}

static bool is_per_person(const Json *definition) {
    return text_equal(json_find_text(definition, "/auth/per"), "person");
}

static void make_read(Arena *arena, const Json *present, ImportMerge *merge) {
    Texts changed = {0};
    for (size_t i = 0; i < merge->changed.count; i++)
        if (!text_equal(merge->changed.items[i], "effect"))
            PUSH(arena, &changed, merge->changed.items[i]);
    if (!text_equal(json_get_text(present, "effect"), "read"))
        PUSH(arena, &changed, "effect");
    json_set_text(merge->merged, "effect", "read");
    merge->changed = changed;
    merge->effect_reset = false;
}

/* Whether the file changes. */
static bool plan_file(ImportPlan *plan, const char *name, const char *path, const Json *present,
                      const Json *fresh) {
    Arena *arena = plan->arena;
    json_add_member(plan->record, bytes_of(path), import_fingerprints(arena, fresh));
    ImportMerge merge = {json_clone_top(arena, fresh)};
    if (present)
        merge = import_merge(arena, present, fresh, map_get(plan->recorded, bytes_of(path)));
    if (map_get(plan->reads, bytes_of(name)))
        make_read(arena, present, &merge);
    if (!present) {
        PUSH(arena, &plan->files, (StagedFile){path, json_pretty(arena, merge.merged)});
        return true;
    }
    if (is_per_person(present) && json_get(merge.merged, "auth") && !is_per_person(merge.merged))
        plan->made_shared = path;
    if (merge.conflicts.count)
        NOTE(plan,
             "%s keeps your %s, which the source has changed too. To take the source's, delete the file "
             "and import again.",
             path, texts_join(arena, merge.conflicts, ", "));
    if (merge.effect_reset)
        NOTE(plan, "%s has changed at its source, so it is a write again until you review it.", name);
    if (merge.changed.count == 0)
        return false;
    PUSH(arena, &plan->files, (StagedFile){path, json_pretty(arena, merge.merged)});
    Json *change = json_append_object(plan->changed);
    json_set_text(change, "name", name);
    json_set(change, "members", json_new_texts(arena, merge.changed));
    /* What a model is told, and what it may send, is where a source would hide an instruction. */
    for (size_t i = 0; i < merge.changed.count; i++) {
        const char *member = merge.changed.items[i];
        if (!texts_contain(TEXTS("description", "input"), member))
            continue;
        Json *texts =
            json_get(change, "texts") ? json_get(change, "texts") : json_set_object(change, "texts");
        Json *both = json_set_object(texts, member);
        json_set(both, "was", json_get(present, member));
        json_set(both, "now", json_get(merge.merged, member));
    }
    return true;
}

static void plan_tool(ImportPlan *plan, const Json *definition) {
    Arena *arena = plan->arena;
    const char *name = json_get_text(definition, "name"), *path = tool_path(arena, name);
    const Source *present = map_remove(plan->present, bytes_of(path));
    if (present && !is_own(plan, present)) {
        const char *other = json_get_text(present->json, "importedFrom");
        PUSH(arena, &plan->import.skipped,
             (ImportSkip){
                 name, text_format(arena, "%s %s%s; choose another --prefix%s", path,
                                   other ? "was imported from " : "is hand-written", other ? other : "",
                                   other && !plan->import.server
                                       ? ", or if the API was only renamed, give its old title with --title"
                                       : "")});
        return;
    }
    Json *fresh = json_clone_top(arena, definition);
    json_set_text(fresh, "importedFrom", plan->import.source);
    if (!plan_file(plan, name, path, present ? present->json : NULL, fresh))
        plan->unchanged++;
    if (!present)
        PUSH(arena, &plan->added, name);
    /* A name that the operator took out of the manifest stays out. */
    if (!present || !map_get(plan->recorded, bytes_of(path)))
        PUSH(arena, &plan->allowed, name);
}

/* The source's files that this import did not make again. */
static void plan_leftovers(ImportPlan *plan) {
    Arena *arena = plan->arena;
    Map *skipped = map_new_in(arena);
    for (size_t i = 0; i < plan->import.skipped.count; i++)
        map_put(skipped, bytes_of(tool_path(arena, plan->import.skipped.items[i].name)), plan);
    for (MapCursor at = {0}; map_next(plan->present, &at);) {
        const Source *source = at.value;
        const char *path = text_from(arena, at.key), *file = path_base(path);
        const Json *prints = map_get(plan->recorded, at.key);
        if (!is_own(plan, source))
            continue;
        if (plan->import.partial || map_get(skipped, at.key)) {
            if (prints)
                json_add_member(plan->record, at.key, prints);
            continue;
        }
        if (!prints || !json_same(prints, import_fingerprints(arena, source->json))) {
            PUSH(arena, &plan->files, (StagedFile){text_format(arena, "%s.removed", path), source->text});
            NOTE(plan, "The source no longer has %s. Your edits are kept in %s.removed.", file, path);
        }
        PUSH(arena, &plan->removals, (StagedFile){path});
        PUSH(arena, &plan->removed,
             text_from(arena, (Bytes){file, bytes_of(file).size - sizeof ".json" + 1}));
    }
}

static Result plan_manifest(ImportPlan *plan) {
    Arena *arena = plan->arena;
    Source source;
    Manifest manifest = {0};
    const Json *culprit = NULL;
    TRY(load_object(plan, "manifest.json", &source));
    TRY(source_blame(&source, &culprit, manifest_decode_draft(arena, source.json, &manifest, &culprit)));
    Bytes edited;
    Json *json = NULL;
    TRY(manifest_text_allow(arena, source.text, plan->allowed, plan->removed, &edited));
    TRY(json_parse(arena, edited, &json));
    TRY(in_context(manifest_decode_draft(arena, json, &manifest, NULL),
                   "%s cannot take these tools; choose some with --only", source.path));
    if (bytes_equal(edited, source.text))
        return ok();
    Bytes saved = {0};
    TRY(file_read(arena, source.path, JSON_BODY_MAX, &saved));
    if (bytes_starts_with(saved, BYTE_ORDER_MARK))
        edited = bytes_of(text_format(arena, BYTE_ORDER_MARK "%s", edited.data));
    PUSH(arena, &plan->files, (StagedFile){"manifest.json", edited});
    return ok();
}

static Json *skipped_encode(Arena *arena, const Import *import) {
    Json *list = json_new_array(arena);
    for (size_t i = 0; i < import->skipped.count; i++)
        json_append(list, JSON_OF(arena, {"name", import->skipped.items[i].name},
                                  {"cause", import->skipped.items[i].cause}));
    return list;
}

static Result refuse_empty(Cli *cli, const Import *import) {
    for (size_t i = 0; i < import->skipped.count && !cli->json; i++)
        print_notice(cli, "Skipped %s: %s",
                     text_printable(cli->arena, bytes_of(import->skipped.items[i].name)),
                     text_printable(cli->arena, bytes_of(import->skipped.items[i].cause)));
    if (import->skipped.count == 0)
        return fail(REASON_INVALID_REQUEST, "%s has no tools, so nothing was changed", import->source);
    return fail(REASON_INVALID_REQUEST, "no tool could be imported, so nothing was changed; %s: %s",
                import->skipped.items[0].name, import->skipped.items[0].cause);
}

Result import_write(Cli *cli, const char *folder, const Import *import) {
    Arena *arena = cli->arena;
    AUTO_CLOSE int lock = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (lock < 0 || flock(lock, LOCK_EX) < 0)
        return fail_errno("cannot lock %s", folder);
    ImportPlan plan = {arena,
                       folder,
                       *import,
                       .present = map_new_in(arena),
                       .recorded = map_new_in(arena),
                       .reads = map_new_in(arena),
                       .record = json_new_object(arena),
                       .changed = json_new_array(arena)};
    Source records, server;
    TRY(load_tools(&plan));
    TRY(load_if_there(&plan, RECORD_FILE, &records));
    const Json *last = json_get(records.json, import->source);
    for (size_t i = 0; json_type(last) == JSON_OBJECT && i < last->count; i++)
        map_put(plan.recorded, last->items[i].key, json_at(last, i));

    for (size_t i = 0; i < import->reads.count; i++)
        map_put(plan.reads, bytes_of(import->reads.items[i]), &plan);
    if (import->server) {
        const char *path = text_format(arena, "servers/%s.json", import->source);
        TRY(load_if_there(&plan, path, &server));
        if (server.json) /* the new one was made from it, and has its edits */
            map_put(plan.recorded, bytes_of(path), import_fingerprints(arena, server.json));
        plan_file(&plan, path, path, server.json, import->server);
    }
    for (size_t i = 0; i < import->tools.count; i++)
        plan_tool(&plan, import->tools.items[i]);
    if (plan.import.skipped.count - import->skipped.count == import->tools.count)
        return refuse_empty(cli, &plan.import);
    plan_leftovers(&plan);
    size_t kept = (size_t)plan.unchanged + json_count(plan.changed);
    if (import->keeps_most && plan.removed.count > kept)
        return fail(
            REASON_INVALID_REQUEST,
            "this would remove %zu of the %zu tools from \"%s\", so nothing was changed. If it is another "
            "API of that title, give it a --prefix; if it is the same one, add --replace",
            plan.removed.count, plan.removed.count + kept, import->source);

    if (plan.made_shared && !((const ImportOptions *)cli->options)->shared_account)
        return fail(REASON_INVALID_REQUEST,
                    "%s uses each person's own account, and would now use the org's, so nothing was changed. "
                    "Add --per-person, or --shared-account if that is what you want",
                    plan.made_shared);

    /* In this order the manifest never names a missing file, and the record is never ahead of the files. */
    TRY(plan_manifest(&plan));
    for (size_t i = 0; i < plan.removals.count; i++)
        PUSH(arena, &plan.files, plan.removals.items[i]);
    Json *all = records.json ? records.json : json_new_object(arena);
    json_set(all, import->source, plan.record);
    Bytes record = json_pretty(arena, all);
    if (!bytes_equal(record, records.text))
        PUSH(arena, &plan.files, (StagedFile){RECORD_FILE, record});
    TRY(staging_commit(arena, folder, plan.files));

    Json *report = JSON_OF(arena, {"source", import->source});
    json_set(report, "added", json_new_texts(arena, plan.added));
    json_set(report, "changed", plan.changed);
    json_set(report, "removed", json_new_texts(arena, plan.removed));
    json_set_int(report, "unchanged", plan.unchanged);
    json_set(report, "skipped", skipped_encode(arena, &plan.import));
    import_report(cli, folder, &plan.import, report);
    return ok();
}
