# shellcheck shell=bash
heading "Prove one op to someone who was not there"
say "A receipt ties the runner, the rule, the request, the confinement and the files to a signed checkpoint."
head -1 work.jsonl | capgate run --in customers.csv --in report.py > proved.out
show capgate receipt "$(jq --raw-output .runId proved.out)" "$(jq --raw-output .id proved.out)" \
    --with-contents > receipt.json
cp "$(jq --raw-output .ledgerKeyFile "$CAPGATE_DIR/context.json")" ledger.pub
say "Checking it takes that file and a public key, and no gateway."
CAPGATE_DIR=$PWD/nowhere show capgate receipt verify receipt.json --trust ledger.pub

heading "Catch an edit to history"
show capgate ledger export > ledger.jsonl
show capgate ledger verify ledger.jsonl --trust ledger.pub
say "Now change one exit code in the export."
sed '0,/"exitCode":0/s//"exitCode":1/' ledger.jsonl > edited.jsonl
if show capgate ledger verify edited.jsonl --trust ledger.pub; then
    die "an edited ledger should not verify"
fi
