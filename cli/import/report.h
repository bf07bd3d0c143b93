/* What an import tells the operator. */
#pragma once

#include "cli/import/import.h"

/* `report` has the lists added, changed, removed and skipped, and the count of unchanged. This reads the
 * folder as `apply` would, adds the secrets that the source's tools name and the warnings, and prints it. */
void import_report(Cli *cli, const char *folder, const Import *import, Json *report);
