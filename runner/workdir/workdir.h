/* A person's folder, kept in step with a run's output/. Each path is merged on its own, against what both
 * sides last had. Where both changed it, the person's version stands and the agent's is saved beside it.
 *
 * scan.h looks at the folder, push.c uploads the person's changes, pull.c plans the agent's, and changeset.h
 * applies those. state.h carries the state from one server to the next. */
#pragma once

#include "runner/options.h"
#include "runner/run.h"

typedef struct Workdir Workdir;

/* Has `order` continue the folder's last run, and report each run that begins. `inherited` is NULL, or what
 * workdir_save() gave the last build of this server. Lives as long as the arena. */
MUST_USE Result workdir_open(Arena *arena, const RunnerOptions *options, const Json *inherited,
                             RunOrder *order, Workdir **workdir);
void workdir_save(const Workdir *workdir, Json *handover);

/* Carries changes both ways, or only the agent's once the run has been left. Yields. */
MUST_USE Result workdir_sync(Workdir *workdir, HeldRun *run);
/* Adds what the agent should hear with this result line, such as a conflict or a withheld name. */
void workdir_take_notes(Workdir *workdir, const Json *line, Arena *arena, Texts *notes);
/* Whether the folder has a last run whose server had gone when this one enrolled. */
bool workdir_was_vacated(const Workdir *workdir);
