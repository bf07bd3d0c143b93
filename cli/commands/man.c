/* capgate man: the man pages, for a package to install. */
#include "cli/print.h"
#include "lib/base/file.h"

static Result page_save(Cli *cli, const Command *command, const char *folder) {
    bool root = command == cli->root;
    AUTO_BUFFER Buffer page = buffer_new(BUFFER_ROOMY);
    manual_page(&page, command, root ? "capgate" : text_format(cli->arena, "capgate %s", command->name),
                root);
    const char *name = root ? "capgate.1" : text_format(cli->arena, "capgate-%s.1", command->name);
    return file_replace(path_join(cli->arena, folder, name), buffer_bytes(&page), 0644);
}

static Result write_pages(Cli *cli) {
    const char *folder = cli->words.items[0];
    TRY(directory_make(folder, 0755));
    TRY(page_save(cli, cli->root, folder));
    for (const Command *command = cli->root->subcommands; command->name; command++)
        TRY(page_save(cli, command, folder));
    print_outcome(cli, JSON_OF(cli->arena, {"folder", folder}), "Wrote the man pages into %s.", folder);
    return ok();
}

const Command man_command = {
    "man",
    "Write a man page for capgate and for each of its commands.",
    write_pages,
    "FOLDER",
    .examples = "capgate man ~/.local/share/man/man1",
};
