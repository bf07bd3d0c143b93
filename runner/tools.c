#include "runner/tools.h"

enum { FETCHED_TOGETHER_MAX = 64 };

/* Without a name, all of them. */
static Result fetch(HeldRun *run, const char *name) {
    AUTO_ARENA Arena *arena = arena_new();
    Json *reply = NULL;
    TRY(run_call(run, arena, (RemoteCall){"GET", path_with_query(arena, "/tools", "name", name)}, &reply));
    if (run->tools || !json_get(reply, "tools"))
        return ok();
    const Json *listed = json_clone(run->arena, json_get(reply, "tools"));
    if (!run->tools_by_name)
        run->tools_by_name = map_new_in(run->arena);
    for (size_t i = 0; i < json_count(listed); i++)
        map_put(run->tools_by_name, bytes_of(json_get_text(json_at(listed, i), "name")), json_at(listed, i));
    run->tools = name ? NULL : listed;
    return ok();
}

Result run_tools(HeldRun *run, const Json **tools) {
    if (!run->tools && run->manifest.allowed_tools.count > 0)
        TRY(fetch(run, NULL));
    *tools = run->tools;
    return ok();
}

Result run_tool(HeldRun *run, const char *name, const Json **tool) {
    if (!run->tools && !run_tool_if_known(run, name) && manifest_allows_tool(&run->manifest, name))
        TRY(fetch(run, run->manifest.allowed_tools.count > FETCHED_TOGETHER_MAX ? name : NULL));
    *tool = run_tool_if_known(run, name);
    return ok();
}

const Json *run_tool_if_known(const HeldRun *run, const char *name) {
    return name && run->tools_by_name ? map_get(run->tools_by_name, bytes_of(name)) : NULL;
}
