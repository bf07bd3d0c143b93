/* Whether an unprivileged process can make the namespaces that a sandbox needs, and if not, why. */
#pragma once

#include "lib/wire/supervision.h"

/* The host's settings that can bar user namespaces; -1 where it has no such setting. */
typedef struct {
    int64_t apparmor_restricts; /* kernel.apparmor_restrict_unprivileged_userns */
    int64_t clone_allowed;      /* kernel.unprivileged_userns_clone */
    int64_t namespaces_max;     /* user.max_user_namespaces */
} NamespaceSettings;

/* Makes them in a child process, which under root first becomes nobody. */
bool namespaces_available(Arena *arena, Shortfall *shortfall);
/* The cause and the cure of a failure with this errno. `programs` is the folder that holds capgate. */
Shortfall namespaces_diagnose(Arena *arena, int error, NamespaceSettings settings, const char *programs);
