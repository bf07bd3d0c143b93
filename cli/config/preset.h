/* The starter and the presets, which are data in cli/starter/. A preset is the manifest and policy in
 * preset/, with those toolchains of preset/toolchains.json that name it and that this host has.
 *
 * Finding them starts no program and copies none of the person's settings. The only folders outside /usr that
 * a preset shows a sandbox are those that match a toolchain's `installs`, and what an agent needs. */
#pragma once

#include "cli/agent/program.h"

typedef struct {
    const char *name;          /* NULL for the plain starter */
    Texts registries;          /* "npm=URL" replaces that kind's public hosts; a bare URL adds its host */
    const AgentProgram *agent; /* to be run confined, with its model; may be NULL */
    const char *model_url;     /* in place of the providers' own */
    const char *specialist;
} PresetOrder;

typedef struct {
    Texts found; /* toolchains, by name */
    Texts missing;
    Texts hosts; /* these three are what the manifest lets in from outside the sandbox */
    Texts address_ranges;
    Texts runtime_paths;
    Texts secrets; /* that the agent's models need */
} PresetReport;

/* Writes a config folder. It writes nothing if the order is wrong (usage), or the folder has a manifest or a
 * policy already (conflict). It may block, to look up the names of `registries`. */
MUST_USE Result preset_write(Arena *arena, const char *folder, const PresetOrder *order,
                             PresetReport *report);
