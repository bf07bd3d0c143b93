# shellcheck shell=bash disable=SC2016,SC2154 # blocks are expanded as they run; follow sets the variables
# For each page with commands: what its reader already has, and what stands for its placeholders.

vendor_secret='the-vendors-own-key'
refund='{"op":"tool_call","args":{"tool":"pay","input":{"invoice":"INV-1042"}}}'
program='{"id":"program","op":"exec_argv","args":{"argv":["/usr/bin/echo","hello"]}}'

# The page's org, with the starter config in ./config and a tool `pay` that needs an approval.
new_org() {
    capgate org create "$CAPGATE_ORG"
    capgate init config
    mkdir -p config/tools
    jq -n --arg url "$vendor/pay" '{name: "pay", description: "Pay an invoice.", effect: "write",
        input: {type: "object", properties: {invoice: {type: "string"}}}, auditKeys: {invoice: "/input/invoice"},
        request: {method: "POST", url: $url, body: {invoice: "{invoice}"}}, allowPrivateAddress: true}' \
        >config/tools/pay.json
    sed -i 's/"allowedTools": \[/&"pay"/' config/manifest.json
    capgate apply config
}

context() {
    jq -r ".$1" "$CAPGATE_DIR/context.json"
}

context_file() {
    (cd "$CAPGATE_DIR" && realpath "$(context "$1")")
}

database_url() {
    context databaseUrl | sed "s|//[^@]*@|//$1@|"
}

# Each of these sets $run and $op.
run_program() {
    read -r run op < <(capgate run <<<"$program" | jq -r '"\(.runId) \(.id)"')
}

ask_approval() {
    read -r run op approval < <(capgate run --detach <<<"$refund" | jq -r '"\(.runId) \(.id) \(.approvalId)"')
}

pay() {
    ask_approval
    capgate approvals approve "$approval"
    capgate run --resume "$run" </dev/null
}

resolve_a_payment() {
    /usr/bin/python3 -c 'import sys, urllib.request as r
r.build_opener(r.ProxyHandler({})).open(sys.argv[1], b"[\"reset\"]")' "$vendor/_script"
    pay
    shown 'ops resolve' 'RUN OP' "$run $op"
    printed "$op"
}

scene_README() {
    elsewhere scripts/demo scripts/check-install
    ln -s "$build" build
    shown 'capgate dev' 'capgate dev' 'serve ^ready capgate dev'
    printed 42
    printed sandbox.exec.finished
    CAPGATE_ORG=readme shown --preset
    printed published
    elsewhere 'npm install' tests/node/mcp-import.test.mjs
}

# Codex's recipe is run on echo here; system-codex runs the real one.
scene_agent() {
    capgate org create "$CAPGATE_ORG"
    mkdir bin project
    cp /usr/bin/echo bin/codex
    PATH=$PWD/bin:$PATH
    take --own-tools
    local with_own_tools=$block status=0
    take 'capgate agent codex'
    local first=$block
    (cd project && eval "$first") </dev/null 2>printed || status=$?
    [ $status = 1 ] || die "it started with no key"
    printed 'capgate secret set openai'
    echo sk-never-sent >key.txt
    shown 'secret set'
    (cd project && eval "$first" && eval "$with_own_tools") </dev/null >printed
    printed shell_tool=false
    printed 'exec Mend the failing test.'
    echo 'import os; print(os.environ["OPENAI_BASE_URL"])' >project/agent.py
    take agent.py python3 /usr/bin/python3
    (cd project && eval "$block") </dev/null >printed
    printed /profiles/openai/v1
    shown --model-url https://llm.corp.example "$vendor"
    capgate agent --own-tools -- /usr/bin/python3 -c 'import subprocess; subprocess.run("true")' </dev/null
    local list
    list=$(capgate events --json | jq -rs 'map(select(.type == "agent.program_started"))[0].listId')
    shown 'artifacts get' art_01jd3 "$list"
    printed '"argv"'
}

scene_api() {
    capgate schema op | jq -e .title
}

scene_approvals() {
    new_org
    local ids=()
    for _ in 1 2 3; do
        ask_approval
        ids+=("$approval")
    done
    capgate approvals show "${ids[0]}"
    shown 'approvals list' apr_01 "${ids[0]}" apr_02 "${ids[1]}" apr_03 "${ids[2]}"
    printed INV-1042
    run_by tests/system/approvals/reading.c 'capgate approvals file ID PATH'
    echo "$vendor/slack" >slack-url.txt
    shown 'webhook set' https://hooks.example/capgate "$vendor/pager --allow-private-address" \
        --slack '--slack --allow-private-address'
    printed whsec_
}

scene_browser() {
    new_org
    echo 'correct horse' >password.txt
    shown 'secret set' https://shop.example "$vendor"
    run_by tests/system/browser/writes.c 'capgate approvals screenshot ID'
}

scene_client() {
    new_org
    seq 3 >sales.csv
    take 'import capgate'
    PYTHONPATH=$root/clients/python /usr/bin/python3 -B -c "$block" >printed
    printed '3 input/sales.csv'
}

scene_contributing() {
    script_run_by .ci/run scripts/{build,lint,'test all'}
    script_run_by scripts/check 'scripts/test AREA FILTER'
    script_run_by scripts/test scripts/{fuzz,guest}
    script_run_by clients/python/tests/test_schemas.py scripts/schemas
    script_run_by scripts/check-release scripts/{bench,'check NAME','faults 200 2026',limits,make-stored,package,soak}
    basename -s .c "$root"/tests/bench/*.c | sed 's|^|+scripts/bench |' >>"$site/trace" # with no name, it runs each
    local status=0
    "$root/scripts/check-release" 'no such check' 2>usage || status=$?
    [ $status = 2 ] || die "check-release passed with nothing checked"
    echo +scripts/check-release >>"$site/trace"
}

scene_dashboard() {
    CAPGATE_ORG=demo capgate inspector | grep ^https://
}

scene_deployment() {
    local file
    for file in blocks/*; do
        grep -q '^# On ' "$file" || die "tests/guide/follow needs a host for: $(cat "$file")"
        sed 's/^/+/' "$file" >>"$site/trace"
        rm "$file"
    done
    capgate-gateway --help
}

scene_examples() {
    elsewhere bookkeeping/agent.py clients/python/tests/test_examples.py
    elsewhere identity-check/agent.py clients/python/tests/test_examples.py
}

scene_faults() {
    elsewhere scripts/faults scripts/check-release
}

revoke_each_kind() {
    local build
    new_org
    capgate apply --specialist clerk config
    run_program
    capgate events --run "$run" >recorded
    build=$(capgate runner build --out dist)
    capgate runner token "$build"
    capgate revoke certificate "$(capgate runner list | jq -rs '.[0].id')"
    capgate revoke token "$(capgate token create lost@example.com --role "$CAPGATE_ORG:ops" --json | jq -r .id)"
    capgate revoke build "sha256:$(sha256sum <"$build" | cut -c -64)"
    capgate revoke manifest "$(jq -rs '.[0].manifestHash' recorded)"
    [ "$(capgate revoke list | wc -l)" = 4 ] || die "four things should be revoked"
    capgate events --org system | grep -c .
    capgate events --type admin. | grep -c .
    capgate token list --issued-by "$(capgate token whoami | jq -r .tokenId)" | grep lost@example.com
}

scene_identity() {
    revoke_each_kind
    capgate authority keys --host gateway.example
    capgate org create acme
    capgate org create zenith
    unset CAPGATE_ORG
    shown 'token create'
    printed approver@example.com
    cp "$CAPGATE_DIR/keys/database-gateway.password" password
    URL=$(database_url capgate_gateway) shown first-admin
    CAPGATE_TOKEN_FILE=admin.token capgate token whoami
}

scene_install() {
    elsewhere scripts/package scripts/check-release
    elsewhere 'meson install' scripts/check-install scripts/demo
    script_run_by scripts/check-release 'scripts/check-install '{container,systemd}
    script_run_by scripts/check-install scripts/demo 'meson install'
    script_run_by tests/system/deployment/files.c 'scripts/check-deploy '{alerts,apparmor,kubernetes,units}
    script_run_by scripts/check-deploy 'kubectl apply --kustomize deploy/kubernetes' 'sudo deploy/apparmor/install build/cmd'
    capgate cutover record --json | jq -e .commit
    capgate --version
}

scene_ledger() {
    new_org
    pay
    cp "$(context_file ledgerKeyFile)" ledger.key.pub
    shown 'ledger export'
    shown 'webhook set' https://witness.example/capgate "$vendor/witness --allow-private-address"
    shown 'receipt verify' 'RUN OP' "$run $op"
    shown 'audit find'
    printed "$run"
    shown new-epoch acme "$CAPGATE_ORG"
    capgate ledger checkpoint
    capgate retention set --contents 365d --files 90d
    capgate retention erase "$run" "$op"
    capgate retention hold "$run" --comment 'Case 24-117.'
}

scene_mcp() {
    new_org
    mkdir reports
    jq -nc '{jsonrpc: "2.0", id: 1, method: "tools/call",
        params: {name: "artifact_write", arguments: {path: "output/summary", content: "Drafted.\n"}}}' >call
    { cat call && timeout 120 sh -c 'until [ -e reports/summary ]; do sleep 0.1; done'; } |
        capgate mcp --workdir reports
    shown 'workdir diff' \~/ ./
    printed +Drafted.
    [ ! -e reports/summary ] || die "undo left the file"
    shown --listen 8931 0 capgate 'serve "serving MCP at http:" capgate'
}

scene_openapi() {
    new_org
    mv config my-agent
    cp "$root/tests/fuzz/seeds/openapi/shelter-3.0.yaml" shelter.yaml
    echo "$vendor_secret" >token.txt
    shown 'tool import' 'https://shelter.example/v1' "$vendor --allow-private-address"
    printed '8 added'
    printed '"done":true'
}

scene_mcp-servers() {
    elsewhere 'npm install' tests/node/mcp-import.test.mjs
    elsewhere --mcp-url tests/node/mcp-import.test.mjs
}

scene_operations() {
    new_org
    run_program
    shown 'dev gateway' '[' '' ']' '' 'capgate dev' 'serve ^ready capgate dev'
    printed "$run"
    shown 'dev space'
    printed 'Erased the files of 0 ended runs'
    cp "$CAPGATE_DIR/keys/database-superuser.password" admin.password
    cp "$CAPGATE_DIR/keys/database-gateway.password" gateway.password
    shown 'capgate migrate' postgresql://admin@db.example/capgate "'$(database_url postgres)'"
    RUN=$run shown --follow 'capgate events --last' 'serve run.finished capgate events --last'
    printed sandbox.exec.finished
    grep -q position denials.csv
}

scene_ops() {
    new_org
    capgate policy explain "$refund"
}

trust_keys() {
    capgate keygen new.key
    serve ^ready capgate dev gateway --name trusting "--gateway-flag=--manifest-key=$PWD/"{signing,new}.key.pub
    CAPGATE_DIR=$CAPGATE_DIR/gateways/trusting
}

scene_policy() {
    capgate org create "$CAPGATE_ORG"
    capgate token create author@example.com --role "$CAPGATE_ORG:admin" >author.token
    shown 'capgate init'
    shown 'manifest sign' '--org acme' "--org $CAPGATE_ORG" 'capgate manifest publish' 'trust_keys; capgate manifest publish'
    cp signing.key.pub old.key.pub
    CAPGATE_TOKEN_FILE=author.token shown 'manifest renew' --if-due '--if-due --key signing.key'
    # The stolen key of identity.md, here because this gateway trusts both keys.
    export CAPGATE_TOKEN_FILE=author.token
    capgate manifest renew --all-orgs --key new.key --trust old.key.pub >printed
    printed "$CAPGATE_ORG"
    capgate revoke key old.key.pub --org "$CAPGATE_ORG"
    capgate apply --key new.key config
}

scene_models() {
    new_org
    run_program
    capgate runs show "$run"
}

scene_people() {
    new_org
    awk '/^```json/ { inside = 1; next } inside && /^```/ { exit } inside' "$root/docs/tools.md" |
        sed "s|https://crm.example/v1|$vendor|" |
        jq '.allowPrivateAddress = true | .auth.per = "person"' >config/tools/crm_lookup.json
    sed -i 's/"allowedTools": \[/&"crm_lookup", /' config/manifest.json
    capgate apply config
    echo "$vendor_secret" >token.txt
    shown 'runner token'
    run_by tests/system/tools/connections.c 'capgate secret connect crm'
    (
        shown 'token create' acme "$CAPGATE_ORG"
        printed 'Ada Example'
    )
}

scene_presets() {
    shown 'capgate apply'
    printed 'git version'
    local approval
    approval=$(capgate run --detach <<<'{"op":"exec_argv","args":{"argv":["/usr/bin/true"],"network":"allowlist"}}' |
        jq -r .approvalId)
    shown --clear apr_01 "$approval"
    shown --registry https://npm.corp.example "$vendor" https://pypi.corp.example "$vendor"
    printed 127.0.0.1/32
}

scene_python() {
    script_run_by clients/python/tests/test_ops.py 'pip install clients/python'
    new_org
    printf 'b\na\n' >sales.csv
    elsewhere 'run.session()' clients/python/tests/test_sessions.py
    take 'import capgate'
    PYTHONPATH=$root/clients/python /usr/bin/python3 -B -c "$block"
    [ "$(cat sorted.csv)" = $'a\nb' ]
}

scene_readiness() {
    elsewhere 'cutover attest' tests/guest/readiness/go.c tests/support/cutover.c tests/system/readiness/cutover.c
    elsewhere scripts/guest scripts/check-release
    run_by tests/system/readiness/cutover.c 'capgate doctor' 'capgate cutover verify'
}

scene_runners() {
    new_org
    mkdir data
    echo 'print(6 * 7)' >report.py
    seq 3 | tee data/a.csv >data.csv
    shown report.py
    printed '"stdout":"42\n"'
    shown 'capgate exec'
    printed 3
    echo "$refund" >refund.jsonl
    shown --detach '< refund.jsonl' '< refund.jsonl >asked' apr_01… '"$(jq -r .approvalId asked)"' \
        run_01… '"$(jq -r .runId asked)"'
    printed '"status":"ok"'
    capgate apply config --specialist books
    cp "$(context_file caFile)" ca.pem
    echo "$program" >ops.jsonl
    shown 'runner build' acme "$CAPGATE_ORG" production development https://gateway.example:8444 "$(context runnerUrl)"
    printed '"stdout":"hello\n"'
}

scene_runs() {
    new_org
    run_program
    shown dead-letters RUN "$run"
    printed sandbox.exec.finished
    run_by tests/system/runs/lifetime.c 'capgate dead-letters retry RUN'
    capgate ops list "$run"
    shown 'runs --ending' RUN "$run"
    capgate runs --search "${run^^}" | grep "$run"
    capgate run <<<'{"id":"note","op":"artifact_write","args":{"path":"output/note","content":"kept"}}' >wrote
    capgate artifacts --run "$(jq -r .runId wrote)" --op note >listed
    [ "$(capgate artifacts get "$(jq -r .id listed)")" = kept ]
    capgate run --from-run "$(jq -r .runId wrote)" <<<'{"op":"artifact_read","args":{"path":"output/note"}}' | grep kept
    ask_approval
    capgate runs cancel "$run"
    resolve_a_payment
}

scene_scaling() {
    elsewhere --s3-url tests/system/scale/bucket.c
}

scene_security() {
    elsewhere --battery tests/system/battery/deny.c
    capgate-probe list | grep -c mount
}

scene_tools() {
    new_org
    mv config my-agent
    awk '/^```json/ { inside = 1; next } inside && /^```/ { exit } inside' "$root/docs/tools.md" |
        sed "s|https://crm.example/v1|$vendor|" | jq '.allowPrivateAddress = true' >my-agent/tools/crm_lookup.json
    sed -i 's/"allowedTools": \[/&"crm_lookup", /' my-agent/manifest.json
    echo "$vendor_secret" >token.txt
    shown 'tool test'
    printed 'Ada Example'
}

scene_workers() {
    new_org
    capgate exec -- /usr/bin/echo hello
    read -r run op < <(capgate events --json --type sandbox.exec.finished | jq -r '"\(.runId) \(.opId)"')
    shown 'ops output' 'RUN OP' "$run $op"
    # The two programs that download a distribution give way to a tar of one file.
    mkdir -p rootfs/usr/bin
    cp /usr/bin/true rootfs/usr/bin
    shown 'image import' 'examples/images/pandas -' 'tar -cC rootfs .' \
        'docker export "$(docker create python:3-slim)"' 'tar -cC rootfs .'
    printed sha256:
    capgate image remove "$(capgate image list | jq -rs '.[0].digest')"
    unset CAPGATE_ORG
    capgate keygen evidence.key
    capgate worker enrol retired --evidence-key evidence.key.pub
    capgate worker remove retired
    capgate worker enrol stolen --evidence-key evidence.key.pub --out stolen
    capgate revoke certificate stolen --all-orgs
    capgate worker list
}

scene_sessions() {
    new_org
    capgate sessions
    run_by tests/node/sessions.test.mjs 'capgate sessions close RUN SESSION'
}
