/* Blobs in an object store, against SeaweedFS, which checks every signature. */
#include "lib/store/bucket.h"
#include "certs/authority.h"
#include "cli/dev/ports.h"
#include "tests/support/agent.h"
#include "tests/support/site.h"
#include "tests/support/visitor.h"

#include <signal.h>

#define CREDENTIALS "{'AccessKeyId':'tester','SecretAccessKey':'%s'}"

typedef struct {
    const char *url;
    const char *secure_url; /* of the same bucket */
    const char *ca_file;
    const char *secret;
    const char *credentials;
    Child server;
    S3 *s3;
} Store;

/* Writes certificate.pem and key.pem, and returns the file of their authority. */
static const char *make_certificate(const char *folder) {
    Bytes root;
    Credential own = credential_of_new_authority("store authority", (PeerIdentity){PEER_GATEWAY, "store"},
                                                 TEXTS("127.0.0.1"), &root);
    write_file(folder, "certificate.pem", own.chain.data);
    write_file(folder, "key.pem", text_from(test_arena(), secret_reveal(own.key)));
    return write_file(folder, "ca.pem", root.data);
}

static Store store_start(void) {
    skip_unless(path_search(test_arena(), "weed"), "SeaweedFS");
    const char *folder = scratch_folder();
    Store store = {.ca_file = make_certificate(folder), .secret = new_id(test_arena(), "secret")};
    store.credentials =
        write_file(folder, "credentials.json", quoted("\xef\xbb\xbf" CREDENTIALS "\r\n", store.secret));
    const char *identities = write_file(
        folder, "s3.json",
        quoted("{'identities':[{'name':'tester','credentials':[{'accessKey':'tester','secretKey':'%s'}],"
               "'actions':['Admin','Read','Write','List']}]}",
               store.secret));
    Texts given = TEXTS("weed", "server", "-s3", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.peers=none",
                        "-master.telemetry=false", "-master.volumeSizeLimitMB=64", "-volume.max=40",
                        "-volume.minFreeSpace=0", "-s3.port.iceberg=0", format("-dir=%s", folder),
                        format("-s3.config=%s", identities), format("-s3.localSocket=%s/s3.sock", folder),
                        format("-filer.localSocket=%s/filer.sock", folder), "-s3.cert.file=certificate.pem",
                        "-s3.key.file=key.pem");
    Texts argv = {0}, ports = {0};
    for (size_t i = 0; i < given.count; i++)
        PUSH(test_arena(), &argv, given.items[i]);
    const char *const listeners[] = {"s3.port",          "s3.port.https",   "s3.port.grpc",
                                     "filer.port",       "filer.port.grpc", "volume.port",
                                     "volume.port.grpc", "master.port",     "master.port.grpc"};
    while (ports.count < COUNT(listeners)) {
        int64_t port = 0;
        assert_ok(port_choose(&port));
        if (texts_contain(ports, format("%ld", port)))
            continue;
        PUSH(test_arena(), &argv, format("-%s=%ld", listeners[ports.count], port));
        PUSH(test_arena(), &ports, format("%ld", port));
    }
    const char *log = format("%s/weed.log", folder);
    store.server = site_serve((ChildPlan){argv, .directory = folder}, log, SIGKILL);
    S3 *service = NULL;
    S3Options options = {format("http://127.0.0.1:%s", ports.items[0]), "us-east-1", store.credentials};
    assert_ok(s3_open(test_loop(), test_arena(), &options, &service));
    assert_eventually(succeeded(s3_put(service, "capgate", (Bytes){0}, hash_of(BYTES("")))) ||
                      child_wait(test_loop(), &store.server, 0));
    cr_assert(store.server.pid, "%s", read_file(log));
    s3_close(service);
    store.secure_url = format("https://127.0.0.1:%s/capgate/one/", ports.items[1]);
    options.url = store.url = format("%s/capgate/one/", options.url);
    assert_ok(s3_open(test_loop(), test_arena(), &options, &store.s3));
    return store;
}

static Texts keys_of(const Stack *stack) {
    Texts keys = {0};
    const char *listed =
        stack_sql(stack, "select format('blobs/%s/%s-%s', org, upload, number) from blob_objects order by 1");
    for (Bytes rest = bytes_of(listed), line; bytes_split(&rest, '\n', &line);)
        PUSH(test_arena(), &keys, text_from(test_arena(), line));
    return keys;
}

static Result fetch(const Store *store, const char *key) {
    AUTO_ARENA Arena *arena = arena_new();
    return s3_get(store->s3, arena, key, BUCKET_OBJECT_MAX, &(Bytes){0});
}

static const char *letters(uint64_t seed, size_t size) {
    Random random = {seed};
    char *text = NEW_ARRAY(test_arena(), char, size + 1);
    for (size_t i = 0; i < size; i++)
        text[i] = (char)('a' + random_next(&random) % 26);
    return text;
}

/* NULL unless it all came. */
static const char *download(const Agent *agent, const char *path) {
    const Remote *remote = &agent->runner->remote;
    HttpCall call = {.url = format("%s/v1/runs/%s/files/content?path=%s", remote->url, agent->run, path),
                     .timeout_ms = 3 * MINUTE_MS,
                     .reach = REACH_PRIVATE};
    HttpReply reply;
    return succeeded(http_send(remote->client, test_arena(), &call, &reply)) && reply.status == 200
               ? reply.body.data
               : NULL;
}

static void assert_no_gateway_starts(const Stack *stack, const char *url, const char *credentials,
                                     const char *why) {
    Ran ran = url ? capgate(stack, "dev", "gateway", format("--gateway-flag=--s3-url=%s", url),
                            format("--gateway-flag=--s3-credentials-file=%s", credentials))
                  : capgate(stack, "dev", "gateway");
    cr_assert_neq(ran.exit_code, 0);
    assert_mentions(read_file(format("%s/gateways/gateway-2/logs/gateway.log", stack->directory)), why);
}

Test(bucket, holds_large_blobs_from_upload_to_erasure) {
    Store store = store_start();
    const char *own = write_file(scratch_folder(), "credentials.json", read_file(store.credentials));
    Stack *stack = stack_private(
        TEXTS(format("--gateway-flag=--s3-url=%s", store.secure_url),
              format("--gateway-flag=--s3-ca-file=%s", store.ca_file),
              format("--gateway-flag=--s3-credentials-file=%s", own), "--gateway-flag=--s3-region=eu-west-1",
              "--gateway-flag=--blob-sweep-interval=100ms", "--gateway-flag=--retention-interval=100ms"));
    stack_apply(stack, NULL, NULL);
    Agent *agent = agent_start(stack);
    const size_t sizes[] = {256 * KIB, 256 * KIB + 1, 4 * MIB, 4 * MIB + 1};
    const char *content = NULL;
    for (size_t i = 0; i < COUNT(sizes); i++) {
        content = letters(i + 1, sizes[i]);
        assert_json(agent_upload(agent, format("input/%zu", i), "", content), "{'size':%zu}", sizes[i]);
        cr_assert(text_equal(download(agent, format("input/%zu", i)), content), "size %zu", sizes[i]);
    }
    assert_json(agent_op(agent, python_op("open('output/copy', 'w').write(open('input/3').read() + '!')")),
                "{'status':'ok','result':{'exitCode':0}}");
    cr_assert(text_equal(download(agent, "output/copy"), format("%s!", content)));
    cr_assert_str_eq(stack_sql(stack, "select count(content) from chunks"), "0");
    Texts keys = keys_of(stack);
    cr_assert_str_eq(stack_sql(stack, "select count(*) from chunks"), format("%zu", keys.count));
    cr_assert_str_eq(stack_sql(stack, "select count(*) from chunks where upload = (select upload from blobs"
                                      " order by size desc limit 1)"),
                     "1", "the copy brought only its last chunk");
    for (size_t i = 0; i < keys.count; i++)
        assert_ok(fetch(&store, keys.items[i]));

    /* Content that the org has already is kept once. */
    agent_upload(agent, "input/again", "", content);
    assert_eventually(keys_of(stack).count == keys.count);
    cr_assert(text_equal(download(agent, "input/again"), content));

    /* Version 1.0.0 kept an upload in parts of its own. */
    const char *old = letters(8, BUCKET_OBJECT_MAX + 5);
    stack_sql(stack, "insert into blob_uploads values ('demo', 'version1', null, true)");
    for (size_t i = 0; i < 2; i++) {
        Bytes part = bytes_slice(bytes_of(old), i * BUCKET_OBJECT_MAX, BUCKET_OBJECT_MAX);
        PUSH(test_arena(), &keys, format("blobs/demo/version1-%zu", i));
        assert_ok(s3_put(store.s3, keys.items[keys.count - 1], part, hash_of(part)));
        stack_sql(stack, format("insert into blob_objects values ('demo', 'version1', %zu, '\\x%s')", i,
                                hash_hex(hash_of(part)).text));
    }
    stack_sql(stack,
              format("insert into blobs (org, hash, size, upload) values ('demo', '\\x%s', %zu, 'version1')",
                     hash_hex(hash_of(bytes_of(old))).text, BUCKET_OBJECT_MAX + 5));
    agent_upload(agent, "input/old", "", old);
    assert_eventually(keys_of(stack).count == keys.count);
    cr_assert(text_equal(download(agent, "input/old"), old));

    const char *log = format("%s/logs/gateway.log", stack->directory);
    Bytes forged = bytes_of(letters(9, sizes[1]));
    assert_ok(s3_put(store.s3, keys.items[0], forged, hash_of(forged)));
    cr_assert_null(download(agent, "input/1"));
    assert_mentions(read_file(log), "missing or damaged");

    assert_no_gateway_starts(stack, NULL, NULL, "give --s3-url");
    assert_no_gateway_starts(stack, store.secure_url, own, "is not trusted");
    assert_no_gateway_starts(stack, format("%sother", store.url), own, "not the deployment's bucket");
    const char *wrong = write_file(scratch_folder(), "wrong.json", quoted(CREDENTIALS, "wrong"));
    assert_no_gateway_starts(stack, store.url, wrong, "403 SignatureDoesNotMatch");

    /* An erasure that the store refuses is finished once the credentials are good again. */
    assert_ok(file_replace(own, bytes_of(read_file(wrong)), 0600));
    agent_call(agent, "POST", "/finish", NULL);
    assert_exit(capgate(stack, "retention", "erase", agent->run), 0);
    stack_sql(stack, "update blobs set check_at = 0");
    assert_eventually(mentions(read_file(log), "deleting objects"));
    assert_ok(fetch(&store, keys.items[1]));
    agent_claim(agent, NULL);
    assert_json(agent_upload(agent, "input/refused", "", forged.data), "{'problem':'storage_refused'}");
    assert_ok(file_replace(own, bytes_of(read_file(store.credentials)), 0600));
    assert_eventually(text_equal(stack_sql(stack, "select count(*) from blob_objects"), "0"));
    for (size_t i = 0; i < keys.count; i++)
        assert_fails(fetch(&store, keys.items[i]), REASON_NOT_FOUND, "NoSuchKey");
    cr_assert_not(mentions(read_file(log), store.secret));

    /* Without the store, only what needs it fails. */
    child_stop(test_loop(), &store.server, SIGKILL, 0);
    agent->runner->remote.patience_ms = 0;
    assert_json(agent_upload(agent, "input/large", "", forged.data), "{'problem':'unavailable'}");
    assert_json(agent_upload(agent, "input/small", "", "small"), "{'size':5}");
    assert_mentions(visit_get(visitor_person(stack, NULL), "/metrics").text,
                    "capgate_s3_requests_total{outcome=\"failed\"}");
    s3_close(store.s3);
    stack_stop(stack, SIGTERM);
}
