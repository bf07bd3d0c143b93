#include "policy/server.h"

#include "lib/wire/server.h"

Result server_check_ceiling(const Manifest *manifest, SandboxMode mode, const Op *op) {
    const LocalServer *server = op->server;
    if (!server)
        return ok();
    const char *name = server->reach.name;
    if (manifest->environment == ENVIRONMENT_PRODUCTION && !hash_present(manifest->image))
        return fail(REASON_EXECUTABLE_NOT_ALLOWED,
                    "server %s is a program, and production runs programs only from the manifest's image",
                    name);
    if (hash_present(manifest->image) && server->runtime_paths.count)
        return fail(REASON_EXECUTABLE_NOT_ALLOWED,
                    "server %s has runtimePaths, and the manifest's image is the whole root; put them in it",
                    name);
    NetworkMode ceiling = manifest_network_ceiling(manifest, mode);
    if (server->network > ceiling)
        return fail(REASON_NETWORK_NOT_ALLOWED,
                    "server %s needs network \"%s\" for its %s, and the manifest's sandboxModes and "
                    "networkPolicy give this run \"%s\"",
                    name, network_mode_names[server->network], server->domains.count ? "domains" : "profiles",
                    network_mode_names[ceiling]);
    for (size_t i = 0; i < server->domains.count; i++)
        if (!texts_contain(manifest->allowed_domains, server->domains.items[i]))
            return fail(REASON_NETWORK_NOT_ALLOWED,
                        "server %s names \"%s\", which is not in the manifest's allowedDomains", name,
                        server->domains.items[i]);
    return ok();
}
