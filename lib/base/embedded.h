/* Files compiled into a program by scripts/embed. Each array is sorted by path and ends with {0}. */
#pragma once

#include "lib/base/text.h"

typedef struct {
    const char *path; /* relative to the embedded folder */
    Bytes content;    /* ends in an uncounted NUL */
} EmbeddedFile;

extern const EmbeddedFile embedded_migrations[]; /* migrations/, in the store library */
extern const EmbeddedFile embedded_dashboard[];  /* gateway/dashboard/, in the gateway library */
extern const EmbeddedFile embedded_starter[];    /* cli/starter/, in the cli library */
extern const EmbeddedFile embedded_record[];     /* docs/security.md alone, in the readiness library */
extern const EmbeddedFile embedded_page[];       /* sandbox/browser/page/, in the browser library */
extern const EmbeddedFile embedded_python[]; /* sandbox/shell/interpreter.py alone, in the shell library */
