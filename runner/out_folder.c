#include "runner/outputs.h"

#include "runner/draft.h"
#include "runner/links.h"
#include "runner/streams.h"
#include "runner/workdir/filter.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

typedef struct {
    int folder;
    Outputs outputs;
    Map *delivered; /* the outputs' paths */
    size_t withheld;
} OutFolder;

/* Narrows the entry's mode to what its place allows. */
static void mode_settle(int parent, Output *output) {
    struct stat status;
    bool there = fstatat(parent, path_base(output->path), &status, AT_SYMLINK_NOFOLLOW) == 0;
    FileVersion present = there ? version_of_status(&status) : (FileVersion){0};
    output->version.mode = version_mode_allowed(&output->version, &present);
}

static Result folder_make(int root, Output *output) {
    AUTO_CLOSE int parent = -1;
    TRY(parent_open(root, output->path, true, &parent));
    mode_settle(parent, output);
    if (mkdirat(parent, path_base(output->path), (mode_t)output->version.mode | S_IRWXU) == 0)
        return ok();
    output->version = (FileVersion){0}; /* a folder that was there is left as it is */
    return errno == EEXIST ? ok() : fail_errno("cannot make the folder %s", output->path);
}

static Result file_deliver(void *context, size_t index, const OutputContent *content) {
    OutFolder *out = context;
    Output *output = &out->outputs.items[index];
    AUTO_ARENA Arena *arena = arena_new();
    AUTO_DRAFT Draft draft = DRAFT_NONE;
    TRY(draft_open(arena, out->folder, output->path, &draft));
    Result fetched = output_write(content, draft.fd);
    if (fetched.reason == REASON_POLICY_DENIED) {
        notice("%s", fetched.message);
        map_remove(out->delivered, bytes_of(output->path));
        out->withheld++;
        return ok();
    }
    TRY(fetched);
    mode_settle(draft.parent, output);
    TRY(in_context(version_stamp_on(draft.fd, &output->version), "%s", output->path));
    return draft_place(&draft);
}

/* A link may lead to anything that the run made, but to none of the person's own secrets. */
static bool link_may_lead_to(const void *context, const char *path) {
    return map_get(context, bytes_of(path)) || filter_shares(&(Filter){0}, path);
}

static Result link_make(Arena *arena, const LinkRule *rule, const Output *link) {
    AUTO_DRAFT Draft draft = DRAFT_NONE;
    TRY(link_check(rule, link->path, link->version.target));
    TRY(parent_open(rule->root, link->path, true, &draft.parent));
    draft.name = path_base(link->path);
    draft.hidden_name = new_id(arena, DRAFT_PREFIX);
    if (version_make_link(draft.parent, draft.hidden_name, &link->version) < 0)
        return fail_errno("cannot make the link %s", link->path);
    return draft_place(&draft);
}

static Result links_deliver(Arena *arena, const OutFolder *out) {
    LinkRule rule = {out->folder, link_may_lead_to, out->delivered};
    Texts sound = {0}, made = {0};
    Result result = ok();
    for (size_t i = 0, links = 0; i < out->outputs.count && succeeded(result); i++) {
        const Output *output = &out->outputs.items[i];
        if (!version_is(&output->version, ENTRY_LINK))
            continue;
        if (links++ == 0)
            sound = links_sound(arena, &rule);
        Result linked = link_make(arena, &rule, output);
        if (succeeded(linked)) {
            PUSH(arena, &made, output->path);
            continue;
        }
        /* Whatever has that name is the person's, so links that counted on it are unsound. */
        map_remove(out->delivered, bytes_of(output->path));
        if (linked.reason == REASON_PATH_NOT_WRITABLE)
            notice("leaving out output/%s: %s", output->path, linked.message);
        else
            result = linked;
    }
    Texts unsound = links_unsound(arena, &rule, sound, made);
    for (size_t i = 0; i < unsound.count; i++) {
        AUTO_CLOSE int parent = -1;
        TRY(parent_open(out->folder, unsound.items[i], false, &parent));
        if (unlinkat(parent, path_base(unsound.items[i]), 0) < 0)
            return fail_errno("cannot remove the link %s", unsound.items[i]);
        notice("leaving out output/%s: %s", unsound.items[i], LINK_UNSOUND);
    }
    return result;
}

Result outputs_deliver(HeldRun *run, int folder) {
    AUTO_ARENA Arena *arena = arena_new();
    OutFolder out = {folder, .delivered = map_new_in(arena)};
    int64_t version = 0;
    TRY(outputs_version(run, &version));
    TRY(outputs_list(run, arena, version, &out.outputs));
    Output *outputs = out.outputs.items;
    for (size_t i = 0; i < out.outputs.count; i++) {
        if (version_is(&outputs[i].version, ENTRY_FOLDER))
            TRY(folder_make(folder, &outputs[i]));
        if (outputs[i].version.present)
            map_put(out.delivered, bytes_of(outputs[i].path), &outputs[i]);
    }
    TRY(outputs_fetch_each(run, out.outputs, file_deliver, &out));
    TRY(links_deliver(arena, &out));
    for (size_t i = out.outputs.count; i-- > 0;)
        if (version_is(&outputs[i].version, ENTRY_FOLDER))
            TRY(folder_stamp(folder, outputs[i].path, &outputs[i].version));
    if (out.withheld > 0)
        return fail(REASON_POLICY_DENIED, "the policy withholds %zu of the files; the rest were saved",
                    out.withheld);
    return ok();
}
