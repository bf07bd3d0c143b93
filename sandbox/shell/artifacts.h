/* The shell's file ops, each on paths that the kernel resolves beneath the workspace's descriptor. */
#pragma once

#include "sandbox/shell/shell.h"

#define ARTIFACT_LIST_PAGE 1000

/* Carries out shell->op, and fills in its result. */
typedef Result ShellFileOp(const Shell *shell, int workspace, Json *result);
ShellFileOp shell_artifact_read, shell_artifact_write, shell_artifact_edit, shell_artifact_list;
