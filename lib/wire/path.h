/* The one spelling of a workspace path, such as "input/a.csv". This settles names only: whoever opens
 * one must still have the kernel resolve it beneath a root descriptor. */
#pragma once

#include "lib/base/text.h"

#define WORKSPACE_PATH_MAX 1024
#define WORKSPACE_NAME_MAX 255

typedef enum { AREA_NONE, AREA_INPUT, AREA_OUTPUT, AREA_LOGS, AREA_STATE, AREA_TMP } WorkspaceArea;

/* A file under input/, output/, logs/ or state/. Takes a leading "/workspace/", "inputs/", "outputs/", "."
 * and doubled slashes; any ".." or other root is path_outside_workspace. */
MUST_USE Result workspace_file_path(Arena *arena, const char *written, const char **path);
/* The same for a folder, which may also be an area itself ("output") or the whole workspace (""). */
MUST_USE Result workspace_folder_path(Arena *arena, const char *written, const char **path);
/* A working directory, in its absolute form: "/workspace" or beneath it, tmp/ included. */
MUST_USE Result workspace_directory(Arena *arena, const char *written, const char **absolute);
/* Of a path in the one spelling. */
WorkspaceArea workspace_area(const char *path);
/* "/workspace/output" for that folder or a path in it, and so for each area; NULL for any other path. */
const char *workspace_area_folder(Arena *arena, const char *absolute);
/* output/ and state/, which the run's mode opens and closes together. */
bool area_is_like_output(WorkspaceArea area);

/* Absolute, with no ".", ".." or empty part, and no slash at its end. */
bool path_is_normal(const char *path);
