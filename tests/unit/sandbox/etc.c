#include "sandbox/supervisor/root.h"

#include "tests/support/check.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

Test(etc, takes_fedoras_authorities_and_nothing_private) {
    const char *host = scratch_folder(), *copy = scratch_folder();
    write_file(host, "pki/ca-trust/extracted/pem/tls-ca-bundle.pem", "authorities");
    write_file(host, "ssl/private/server.key", "secret");
    write_file(host, "pki/tls/private/localhost.key", "secret");
    write_file(host, "gitconfig", "secret");
    write_file(host, "shadow", "secret");
    cr_assert(chmod(write_file(host, "pki/tls/certs/with-key.pem", "secret"), 0600) == 0);
    cr_assert(symlink("../../ca-trust/extracted/pem/tls-ca-bundle.pem",
                      format("%s/pki/tls/certs/ca-bundle.crt", host)) == 0);
    cr_assert(symlink("certs/ca-bundle.crt", format("%s/pki/tls/cert.pem", host)) == 0);
    cr_assert(symlink("../pki/tls/certs", format("%s/ssl/certs", host)) == 0);

    assert_ok(etc_copy_public(open(host, O_RDONLY), open(copy, O_RDONLY)));
    cr_assert_str_eq(read_file(format("%s/pki/tls/cert.pem", copy)), "authorities");
    cr_assert_str_eq(read_file(format("%s/ssl/certs/ca-bundle.crt", copy)), "authorities");
    Texts hidden =
        TEXTS("ssl/private", "pki/tls/private", "gitconfig", "shadow", "pki/tls/certs/with-key.pem");
    for (size_t i = 0; i < hidden.count; i++)
        cr_assert(!file_exists(format("%s/%s", copy, hidden.items[i])), "%s", hidden.items[i]);
}
