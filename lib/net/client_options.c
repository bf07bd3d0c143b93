/* How libcurl is set up for one call, with the address guard and TLS, and what each of its failures means. */
#include "certs/certificate.h"
#include "lib/net/client_private.h"

#include <openssl/ssl.h>
#include <string.h>

#define CONNECT_TIMEOUT_MS 15000L
/* Under the minute after which most servers, ours too, close an idle connection. */
#define CONNECTION_IDLE_SECONDS 50L

static bool passes_guard(HttpStream *stream, bool known, Address address) {
    Result result = known ? address_check_with(address, stream->call.reach, stream->call.private_ranges)
                          : fail_plainly(REASON_ADDRESS_NOT_ALLOWED);
    stream->fault = failed(result) ? in_context(result, "%s", stream->url.authority) : (Result){0};
    return succeeded(result);
}

/* The guard sees the very address that is dialled, so a name cannot resolve one way and then another. */
static curl_socket_t open_socket(void *context, curlsocktype purpose, struct curl_sockaddr *target) {
    (void)purpose;
    Address address = {0};
    bool known = address_from_socket(&target->addr, &address);
    if (!passes_guard(context, known, address))
        return CURL_SOCKET_BAD;
    return socket(target->family, target->socktype | SOCK_CLOEXEC, target->protocol);
}

/* A pooled connection may have been opened for a call with a wider reach. */
// NOLINTNEXTLINE(readability-non-const-parameter): libcurl's signature
static int before_request(void *context, char *remote, char *local, int remote_port, int local_port) {
    (void)local, (void)remote_port, (void)local_port;
    HttpStream *stream = context;
    Address address = {0};
    bool known = address_parse(remote, &address);
    if (!passes_guard(stream, known, address))
        return CURL_PREREQFUNC_ABORT;
    stream->reply.sent = true;
    return CURL_PREREQFUNC_OK;
}

static int allow_for_clocks(int valid, X509_STORE_CTX *store) {
    if (valid || X509_STORE_CTX_get_error(store) != X509_V_ERR_CERT_NOT_YET_VALID)
        return valid;
    time_t latest = (wall_ms() + CERTIFICATE_SKEW_MS) / SECOND_MS;
    if (X509_cmp_time(X509_get0_notBefore(X509_STORE_CTX_get_current_cert(store)), &latest) != -1)
        return 0;
    X509_STORE_CTX_set_error(store, X509_V_OK);
    return 1;
}

static CURLcode prepare_tls(CURL *easy, void *tls_context, void *context) {
    (void)easy;
    const HttpClient *client = context;
    SSL_CTX_set_mode(tls_context, SSL_MODE_RELEASE_BUFFERS); /* thousands of calls may be waiting */
    SSL_CTX_set_verify(tls_context, SSL_VERIFY_PEER, allow_for_clocks);
    return !client->trust || SSL_CTX_set1_verify_cert_store(tls_context, client->trust)
               ? CURLE_OK
               : CURLE_SSL_CACERT_BADFILE;
}

static bool set_pem(CURL *easy, CURLoption option, Bytes pem) {
    struct curl_blob blob = {(void *)pem.data, pem.size, CURL_BLOB_COPY};
    return !pem.data || curl_easy_setopt(easy, option, &blob) == CURLE_OK;
}

static Result set_tls(CURL *easy, HttpClient *client) {
    TlsFiles tls = client->tls;
    char *bundle = NULL;
    curl_easy_getinfo(easy, CURLINFO_CAINFO, &bundle);
    /* With a folder as well as a bundle, libcurl parses the whole bundle again for each connection. */
    if (bundle || tls.authorities.data)
        curl_easy_setopt(easy, CURLOPT_CAPATH, NULL);
    if (tls.authorities.data)
        curl_easy_setopt(easy, CURLOPT_CAINFO, NULL);
    /* Each call has a handle of its own, so a session that it kept would never be resumed. */
    curl_easy_setopt(easy, CURLOPT_SSL_SESSIONID_CACHE, 0L);
    curl_easy_setopt(easy, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2);
    if (curl_easy_setopt(easy, CURLOPT_SSL_CTX_FUNCTION, prepare_tls) != CURLE_OK ||
        curl_easy_setopt(easy, CURLOPT_SSL_CTX_DATA, client) != CURLE_OK ||
        !set_pem(easy, CURLOPT_CAINFO_BLOB, client->trust ? (Bytes){0} : tls.authorities) ||
        !set_pem(easy, CURLOPT_SSLCERT_BLOB, tls.certificate) ||
        !set_pem(easy, CURLOPT_SSLKEY_BLOB, tls.key ? secret_reveal(tls.key) : (Bytes){0}))
        return fail(REASON_TLS_FAILED, "libcurl refused the certificates; it must be built with OpenSSL.");
    return ok();
}

static Result add_line(struct curl_slist **list, const char *line) {
    struct curl_slist *longer = curl_slist_append(*list, line);
    if (!longer)
        return fail(REASON_INTERNAL, "There is no memory for a request.");
    *list = longer;
    return ok();
}

static Result add_header(HttpStream *stream, const char *name, const char *value) {
    if (!http_token_valid(name))
        return fail(REASON_INVALID_REQUEST, "A header's name holds characters that HTTP does not allow.");
    if (!http_header_value_valid(bytes_of(value)))
        return fail(REASON_INVALID_REQUEST, "The header %s holds a line break or control character.", name);
    AUTO_BUFFER Buffer line = buffer_new(BUFFER_ROOMY);
    /* To libcurl "Name:" removes a header, and "Name;" sends it empty. */
    if (bytes_trim(bytes_of(value)).size == 0)
        buffer_printf(&line, "%s;", name);
    else
        buffer_printf(&line, "%s: %s", name, value);
    Result result = add_line(&stream->headers, line.data);
    explicit_bzero(line.data, line.size);
    return result;
}

static Result set_headers(HttpStream *stream) {
    const HttpCall *call = &stream->call;
    for (size_t i = 0; i < call->headers.count; i++)
        TRY(add_header(stream, call->headers.items[i].name, call->headers.items[i].value));
    if (!http_header(call->headers, "Content-Type") && !call->parts.count)
        TRY(call->content_type ? add_header(stream, "Content-Type", call->content_type)
                               : add_line(&stream->headers, "Content-Type:"));
    curl_easy_setopt(stream->easy, CURLOPT_HTTPHEADER, stream->headers);
    return ok();
}

static Result set_method(CURL *easy, const HttpCall *call) {
    const char *method = call->method;
    if (!method)
        method = call->body.data || call->upload || call->parts.count ? "POST" : "GET";
    if (!http_token_valid(method))
        return fail(REASON_INVALID_REQUEST, "The method holds characters that HTTP does not allow.");
    if (text_equal(method, "HEAD")) {
        curl_easy_setopt(easy, CURLOPT_NOBODY, 1L);
    } else if (call->upload) {
        curl_easy_setopt(easy, CURLOPT_UPLOAD, 1L);
        curl_easy_setopt(easy, CURLOPT_INFILESIZE_LARGE,
                         (curl_off_t)(call->upload_size > 0 ? call->upload_size : -1));
    } else if (!call->parts.count &&
               (call->body.size > 0 || texts_contain(TEXTS("POST", "PUT", "PATCH"), method))) {
        curl_easy_setopt(easy, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)call->body.size);
        curl_easy_setopt(easy, CURLOPT_POSTFIELDS, call->body.data ? call->body.data : "");
    }
    curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, method);
    return ok();
}

static Result set_connection(HttpStream *stream) {
    CURL *easy = stream->easy;
    if (curl_easy_setopt(easy, CURLOPT_OPENSOCKETFUNCTION, open_socket) != CURLE_OK ||
        curl_easy_setopt(easy, CURLOPT_PREREQFUNCTION, before_request) != CURLE_OK ||
        curl_easy_setopt(easy, CURLOPT_PROXY, "") != CURLE_OK)
        return fail(REASON_INTERNAL, "libcurl cannot apply the address guard; 7.87 or later is needed.");
    curl_easy_setopt(easy, CURLOPT_OPENSOCKETDATA, stream);
    curl_easy_setopt(easy, CURLOPT_PREREQDATA, stream);
    curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    /* Otherwise giving up on a call waits for its name look-up, and the whole loop with it. */
    curl_easy_setopt(easy, CURLOPT_QUICK_EXIT, 1L);
    curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT_MS, CONNECT_TIMEOUT_MS);
    curl_easy_setopt(easy, CURLOPT_MAXAGE_CONN, CONNECTION_IDLE_SECONDS);
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPALIVE, 1L);
    bool streams = stream->call.upload || stream->call.parts.count;
    curl_easy_setopt(easy, CURLOPT_UPLOAD_BUFFERSIZE, (long)(streams ? 64 * KIB : 16 * KIB));
    if (stream->call.frugal)
        curl_easy_setopt(easy, CURLOPT_BUFFERSIZE, (long)(2 * KIB));
    curl_easy_setopt(easy, CURLOPT_FRESH_CONNECT, (long)stream->call.fresh_connection);
    curl_easy_setopt(easy, CURLOPT_FORBID_REUSE, (long)stream->call.fresh_connection);
    return stream->url.secure ? set_tls(easy, stream->client) : ok();
}

Result stream_configure(HttpStream *stream) {
    TRY(url_parse(stream->arena, stream->call.url, &stream->url));
    if (curl_easy_setopt(stream->easy, CURLOPT_URL, url_text(stream->arena, &stream->url)) != CURLE_OK)
        return fail(REASON_TOO_LARGE, "The URL is too long.");
    curl_easy_setopt(stream->easy, CURLOPT_PATH_AS_IS, 1L);
    curl_easy_setopt(stream->easy, CURLOPT_PRIVATE, stream);
    if (stream->call.decompress)
        curl_easy_setopt(stream->easy, CURLOPT_ACCEPT_ENCODING, "gzip");
    curl_easy_setopt(stream->easy, CURLOPT_HTTP_CONTENT_DECODING, 0L);
    TRY(set_method(stream->easy, &stream->call));
    TRY(set_headers(stream));
    return set_connection(stream);
}

/* libcurl escapes quotes and line breaks as browsers do. Some servers also read a backslash as an escape. */
static const char *part_label(Arena *arena, const char *text) {
    AUTO_BUFFER Buffer out = buffer_new(BUFFER_ROOMY);
    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        if (*at < ' ' || *at == 0x7f || *at == '\\')
            buffer_printf(&out, "%%%02X", *at);
        else
            buffer_append_byte(&out, (char)*at);
    }
    return text_from(arena, buffer_bytes(&out));
}

Result stream_set_form(HttpStream *stream, curl_read_callback on_room) {
    HttpCall *call = &stream->call;
    bool made = (stream->form = curl_mime_init(stream->easy)) != NULL;
    for (size_t i = 0; made && i < call->parts.count; i++) {
        const HttpPart *given = &call->parts.items[i];
        if (given->content_type && !http_header_value_valid(bytes_of(given->content_type)))
            return fail(REASON_INVALID_REQUEST, "A part's type holds a line break or control character.");
        curl_mimepart *part = curl_mime_addpart(stream->form);
        Bytes value = given->value.data ? given->value : BYTES("");
        bool streamed = !given->value.data && given->size > 0;
        call->upload_size += streamed ? given->size : 0;
        made = part && !curl_mime_name(part, part_label(stream->arena, given->name)) &&
               !(streamed ? curl_mime_data_cb(part, given->size, on_room, NULL, NULL, stream)
                          : curl_mime_data(part, value.data, value.size)) &&
               !(given->file_name && curl_mime_filename(part, part_label(stream->arena, given->file_name))) &&
               !curl_mime_type(part, given->content_type);
    }
    if (!made || curl_easy_setopt(stream->easy, CURLOPT_MIMEPOST, stream->form) != CURLE_OK)
        return fail(REASON_INTERNAL, "libcurl could not make a multipart form.");
    return ok();
}

static Result untrusted(const HttpStream *stream) {
    long error = X509_V_OK;
    curl_easy_getinfo(stream->easy, CURLINFO_SSL_VERIFYRESULT, &error);
    if (error == X509_V_ERR_CERT_NOT_YET_VALID)
        return fail(REASON_CLOCK_SKEW, "The certificate of %s is dated in the future; check both clocks.",
                    stream->url.authority);
    return fail(REASON_TLS_FAILED, "The certificate of %s is not trusted: %s.", stream->url.authority,
                error > X509_V_ERR_UNSPECIFIED ? X509_verify_cert_error_string(error)
                                               : "it is for another name");
}

/* libcurl's own error text is not used: it may repeat what the peer sent. */
Result stream_outcome(const HttpStream *stream, CURLcode code) {
    const char *peer = stream->url.authority;
    if (code == CURLE_OK && stream->head_complete)
        return ok();
    if (stream->fault.reason != REASON_UNSET)
        return stream->fault;
    long error = 0;
    curl_easy_getinfo(stream->easy, CURLINFO_OS_ERRNO, &error);
    switch (code) {
    case CURLE_URL_MALFORMAT:
        return fail(REASON_INVALID_REQUEST, "The URL is malformed.");
    case CURLE_COULDNT_RESOLVE_HOST:
        return fail(REASON_CONNECTION_FAILED, "The name %s does not resolve.", stream->url.host);
    case CURLE_COULDNT_CONNECT:
    case CURLE_OPERATION_TIMEDOUT:
        return fail(REASON_CONNECTION_FAILED, "Cannot connect to %s: %s.", peer,
                    error ? strerror((int)error) : "no answer");
    case CURLE_PEER_FAILED_VERIFICATION:
        return untrusted(stream);
    case CURLE_SSL_CONNECT_ERROR:
    case CURLE_SSL_CERTPROBLEM:
    case CURLE_SSL_CACERT_BADFILE:
    case CURLE_SSL_CIPHER:
        return fail(REASON_TLS_FAILED, "TLS with %s failed: %s.", peer, curl_easy_strerror(code));
    case CURLE_OK:
    case CURLE_GOT_NOTHING:
    case CURLE_PARTIAL_FILE:
    case CURLE_SEND_ERROR:
    case CURLE_SEND_FAIL_REWIND:
    case CURLE_RECV_ERROR:
        return fail(REASON_CONNECTION_RESET, "The connection to %s broke before its reply was complete.",
                    peer);
    default:
        return fail(REASON_INVALID_REPLY, "The reply from %s is not valid HTTP.", peer);
    }
}
