/* What the tests of a shared folder have in common. */
#pragma once

#include "tests/support/mcp_client.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#define in(folder, name) format("%s/%s", folder, name)
#define serve(stack, ...) stack_background(stack, TEXTS("mcp", "--workdir", __VA_ARGS__))

/* Runs the code in output/, with os imported. It must succeed; returns the result line. */
Json *python(Background *server, const char *code);
/* The files and links under output/, as Python prints a list. */
const char *listing(Background *server);
const char *notes_of(const Json *result); /* all in one text */
/* The names in a folder, with spaces between them. */
const char *names_in(const char *folder);
/* The content of the one conflict copy of folder/name. */
const char *conflict_copy(const char *folder, const char *name);
struct stat status_of(const char *path); /* follows no link */
