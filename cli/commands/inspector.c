/* capgate inspector: a link into the dashboard. */

#include "cli/api.h"
#include "cli/print.h"

static Result print_link(Cli *cli) {
    Json *link = NULL;
    TRY(api_sign_in_link(cli, &link));
    print_outcome(cli, link, "%s", json_get_text(link, "url"));
    return ok();
}

const Command inspector_command = {
    "inspector", "Print a link that signs you in to the dashboard.", print_link,
    .details = "The link works once, within 15 minutes, and gives the browser the roles of your token.",
    .examples = "xdg-open \"$(capgate inspector)\""};
