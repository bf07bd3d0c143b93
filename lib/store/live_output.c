#include "lib/store/live_output.h"

#include "lib/store/columns.h"

const Column live_columns[] = {
    {COLUMN(LiveChunk, sequence)},
    {COLUMN(LiveChunk, stream)},
    {NAMED_COLUMN("content", LiveChunk, text)},
    {0},
};

STATEMENT(append_chunk,
          "INSERT INTO live_output (run_id, op_id, stream, content, attempt, piece, sequence)"
          " SELECT $1, $2, $3, $4, $5, $6,"
          " (SELECT coalesce(max(sequence), 0) + 1 FROM live_output WHERE run_id = $1 AND op_id = $2)"
          " FROM runs WHERE id = $1 AND ended_at IS NULL AND NOT EXISTS (SELECT FROM"
          " (SELECT stream, attempt, piece FROM live_output WHERE run_id = $1 AND op_id = $2 ORDER BY "
          "sequence DESC LIMIT 2) last"
          " WHERE piece > 0 AND (stream, attempt, piece) = ($3::text, $5::bigint, $6::bigint))");
ROW_STATEMENT(read_chunks, live_columns,
              "SELECT {columns} FROM live_output"
              " WHERE run_id = $1 AND op_id = $2 AND sequence > $3 ORDER BY sequence LIMIT 64");
STATEMENT(drop_chunks, "DELETE FROM live_output WHERE run_id = $1");

void live_output_append(Tx *tx, LiveSource source, const char *stream, Bytes text) {
    tx_queue(tx, &append_chunk,
             PARAMS(source.run_id, source.op_id, stream, text, source.attempt, source.piece), NULL);
}

Result live_output_read(Db *db, Arena *arena, const char *org, const char *run_id, const char *op_id,
                        int64_t after, LiveChunks *chunks) {
    return db_read(db, arena, org, &read_chunks, PARAMS(run_id, op_id, after), INTO_LIST(chunks));
}

void live_output_drop(Tx *tx, const char *run_id) {
    tx_queue(tx, &drop_chunks, PARAMS(run_id), NULL);
}
