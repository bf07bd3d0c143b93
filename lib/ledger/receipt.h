/* A receipt proves one op offline. Its events are tied to a signed checkpoint by inclusion proofs, and all
 * else in it is tied to those events by hash, so it needs no signature of its own. */
#pragma once

#include "lib/ledger/checkpoint.h"
#include "lib/wire/envelope.h"
#include "lib/wire/workspace.h"

#define RECEIPT_VERSION 2 /* in 1, inputs were undated files and folder marks */

typedef struct {
    Bytes event; /* as exported: its leaf */
    Texts proof;
} ReceiptEntry;

typedef struct {
    Hash hash;
    Bytes content;
} ReceiptFile;

typedef struct {
    Bytes salt;
    Bytes request;
    Bytes result;
    LIST(ReceiptFile) files; /* of inputs and outputs */
    int64_t files_left_out;  /* for their size, or because they were erased */
} ReceiptContents;

typedef struct {
    int64_t version;
    Json *summary; /* op_story() of its events, and the `rule` that decided */
    Bytes checkpoint;
    LIST(ReceiptEntry) entries;
    Envelope manifest;
    Json *policy;
    Json *tool;            /* the definition that was called, if any */
    WorkspaceDelta inputs; /* the files that its sandbox saw; none if any has been erased */
    Texts files; /* the lines of its summary's fileList (file_list.h); none if they have been erased */
    ReceiptContents *contents;
} Receipt;

extern const Shape receipt_shape;

/* Fixed, or bytes could be moved between a salt and what follows it. */
#define SALT_SIZE 16
/* What an event holds of a request or a result. */
Hash salted_hash(Bytes salt, Bytes content);
Json *receipt_summary(Arena *arena, const Json *events, const char *op_id, const Json *policy);
Hash receipt_inputs_hash(WorkspaceDelta inputs);
/* Fails with ledger_invalid or signature_invalid, naming the part. After success, all of it may be believed.
 */
MUST_USE Result receipt_verify(Arena *arena, const Receipt *receipt, PublicKeys trusted);
