/* One-line calls to the people listener, as the context's person. `?org=` is added from cli->org, which a
 * command may change between calls. A problem reply fails with the gateway's own reason and message.
 * Whatever returns a Result here yields. */
#pragma once

#include "cli/command.h"
#include "lib/wire/keys.h"
#include "runner/remote.h"

/* api_path(cli, "/v1/runs/%s/ops?cursor=%s", id, cursor): only %s is known, and each is percent-encoded. */
const char *api_path(Cli *cli, const char *format, ...) PRINTF(2);
/* The path with one more query parameter; unchanged if `value` is NULL. */
const char *api_query(Cli *cli, const char *path, const char *name, const char *value);
/* The same for a time; unchanged if it is 0. */
const char *api_query_time(Cli *cli, const char *path, const char *name, int64_t ms);
/* The path for every org that the token reaches, on a route that can span them. */
const char *api_every_org(Cli *cli, const char *path);

/* `body` and `reply` may be NULL. The reply lives in cli->arena, and is NULL if it was empty. */
MUST_USE Result api_call(Cli *cli, const char *method, const char *path, const Json *body, Json **reply);
#define api_get(cli, path, reply) api_call(cli, "GET", path, NULL, reply)
#define api_post(cli, path, body, reply) api_call(cli, "POST", path, body, reply)

/* Streams a reply's bytes to a descriptor, or a file's bytes into a request. */
MUST_USE Result api_download(Cli *cli, const char *path, int fd);
MUST_USE Result api_upload(Cli *cli, const char *method, const char *path, int fd, Json **reply);

/* Visits each element of the reply's `member` array, following `nextCursor` through `?cursor=`, up to `limit`
 * rows (0 for all). cli->arena is the page's while a row is visited, so memory stays flat. */
typedef Result RowFunction(Cli *cli, const Json *row, void *context);
MUST_USE Result api_each(Cli *cli, const char *path, const char *member, int64_t limit, RowFunction *function,
                         void *context);

/* The org that calls will act on: cli->org, else the context's, else the token's only one. */
MUST_USE Result api_org(Cli *cli, const char **org);

/* Appends those of the reply's `keys` that are not revoked. */
MUST_USE Result api_keys(Cli *cli, const char *path, PublicKeys *keys);
/* A one-time link into the dashboard: its `url` and `expiresAt`. */
MUST_USE Result api_sign_in_link(Cli *cli, Json **link);

/* Opens a GET whose reply may never end. The path must name its org. */
MUST_USE Result api_stream(Cli *cli, const char *path, int64_t silence_ms, HttpStream **stream);
