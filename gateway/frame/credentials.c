#include "gateway/frame/credentials.h"

#include "lib/base/file.h"

#include <fcntl.h>
#include <sys/stat.h>

static bool read_only_once(const char *source) {
    return text_equal(source, "-") || text_starts_with(source, "fd:");
}

static Result load_pair(Arena *arena, const char *chain_path, const char *key_source, const Secret *earlier,
                        Credential *pair) {
    if (!earlier || !read_only_once(key_source))
        return credential_load(arena, chain_path, key_source, pair);
    pair->key = secret_tie(arena, secret_new(secret_reveal(earlier)));
    return file_read_text(arena, chain_path, MIB, &pair->chain);
}

static Result load_listener(Credentials *loaded, const char *chain_path, const char *key_source,
                            const Secret *earlier, TlsFiles *tls) {
    Credential pair;
    TRY(load_pair(loaded->arena, chain_path, key_source, earlier, &pair));
    Certificate leaf;
    TRY(in_context(certificate_parse(loaded->arena, pair.chain, &leaf), "%s", chain_path));
    if (!loaded->expires_at || leaf.not_after < loaded->expires_at)
        loaded->expires_at = leaf.not_after;
    *tls = (TlsFiles){.certificate = pair.chain, .key = pair.key};
    return ok();
}

static Result manifest_key_paths(Arena *arena, Texts given, Texts *paths) {
    for (size_t i = 0; i < given.count; i++) {
        struct stat status;
        if (stat(given.items[i], &status) != 0 || !S_ISDIR(status.st_mode)) {
            PUSH(arena, paths, given.items[i]);
            continue;
        }
        Texts names = {0};
        TRY(directory_list_at(arena, AT_FDCWD, given.items[i], &names));
        for (size_t j = 0; j < names.count; j++)
            if (text_ends_with(names.items[j], ".pub"))
                PUSH(arena, paths, path_join(arena, given.items[i], names.items[j]));
    }
    return ok();
}

static Result load_manifest_keys(Credentials *loaded, Texts given) {
    Texts paths = {0};
    TRY(manifest_key_paths(loaded->arena, given, &paths));
    for (size_t i = 0; i < paths.count; i++) {
        PublicKey key;
        TRY(in_context(public_key_load(paths.items[i], &key), "--manifest-key"));
        PUSH(loaded->arena, &loaded->manifest_keys, key);
    }
    if (!paths.count)
        return fail(REASON_USAGE, "--manifest-key names no key; make one with `capgate keygen`");
    return ok();
}

static Result load_all(const CredentialFiles *files, const Credentials *previous, Credentials *loaded) {
    Arena *arena = loaded->arena;
    if (!files->people_certificate != !files->people_key)
        return fail(REASON_USAGE, "--people-tls-certificate and --people-tls-key go together");
    TRY(load_listener(loaded, files->certificate, files->key, previous->machine.key, &loaded->machine));
    loaded->people = loaded->machine;
    if (files->people_certificate)
        TRY(load_listener(loaded, files->people_certificate, files->people_key, previous->people.key,
                          &loaded->people));
    TRY(load_pair(arena, files->ca_certificate, files->ca_key, previous->root.key, &loaded->root));
    TRY(in_context(authority_open(arena, &loaded->root, &loaded->authority), "%s", files->ca_certificate));
    loaded->machine.authorities = loaded->root.chain;
    if (files->client_authorities)
        TRY(file_read_text(arena, files->client_authorities, MIB, &loaded->machine.authorities));
    return load_manifest_keys(loaded, files->manifest_keys);
}

Result credentials_load(const CredentialFiles *files, const Credentials *previous,
                        Credentials **credentials) {
    Arena *arena = arena_new();
    Credentials *loaded = NEW(arena, Credentials);
    loaded->arena = arena;
    Result result = load_all(files, previous ? previous : &(Credentials){0}, loaded);
    if (failed(result))
        arena_free(arena);
    else
        *credentials = loaded;
    return result;
}

void credentials_free(Credentials *credentials) {
    if (credentials)
        arena_free(credentials->arena);
}

Hash file_stamp(const char *path) {
    struct stat status;
    if (!path || stat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return (Hash){0};
    int64_t facts[] = {(int64_t)status.st_ino, status.st_size, status.st_ctim.tv_sec, status.st_ctim.tv_nsec};
    return hash_of((Bytes){(const char *)facts, sizeof facts});
}

Hash credentials_stamp(const CredentialFiles *files) {
    AUTO_ARENA Arena *arena = arena_new();
    const char *fixed[] = {files->certificate,    files->key,    files->people_certificate, files->people_key,
                           files->ca_certificate, files->ca_key, files->client_authorities};
    Texts paths = {fixed, COUNT(fixed)};
    ignore(manifest_key_paths(arena, files->manifest_keys, &paths));
    Hasher hasher = hasher_new();
    for (size_t i = 0; i < paths.count; i++) {
        Hash stamp = file_stamp(paths.items[i]);
        hasher_add(&hasher, (Bytes){(const char *)stamp.bytes, HASH_SIZE});
    }
    return hasher_finish(&hasher);
}
