"""What each route answers. Requests come from the gateway's field tables; replies have no such tables, so
they are described here, and the tests hold real ones to this.

An object is a list of `name:type`, where `name?` may be absent and the default type is a string. A type is
int, bool, time, hash, any, object, `a|b` for a choice, `[type]` for a list, or the name of another object;
`A/B` is either of two. An object whose list has `...` may hold further members.
"""

ROLE = "admin|ops|expert|auditor|provisioner"
LEVEL = "normal|sensitive"
VERSION = "current|replaced|removed"
STATUS = "ok|denied|failed|timeout|cancelled|awaiting_approval|queued|running"
OP_HEAD = f"""id runId status:{STATUS} reason? correlationId? policyDecisionRef? ruleId? approvalId?
    approvalComment? waitingFor?"""
OP_OUTCOME = "eventType? message? result?:any evidence?:Evidence erased?:bool"
OP_RECORD = f"""number:int op? tool? parentOpId? decision? redactionLevel:{LEVEL} attempt:int createdAt:time
    startedAt?:time endedAt?:time resolution?:Resolution ending:Ending"""
REFERENCE = f"id kind label? path? contentHash:hash size:int redactionLevel:{LEVEL} version?:{VERSION}"
TALLY = "ops:int denied:int medianMs?:int p95Ms?:int"

OBJECTS = {
    "Problem": "type? title status:int reason detail",
    "Run": """id org specialist state:active|paused|finished|cancelled|failed reason? runnerId?
        runnerHash:hash manifestHash:hash policyHash:hash sandboxMode onBehalfOf? correlationId? fromRun?
        labels:[string] clearedRules:[string] detached:bool ops:int openOps:int pendingApprovals:int
        workspace:Workspace claimedAt:time seenAt:time endsAt:time endedAt?:time endings?:EndingCounts""",
    "Ending": "kind:succeeded|denied|failed|unknown|cancelled|pending text",
    "EndingCounts": "denied:int failed:int unknown:int",
    "LedgerHead": "org position:int",
    "Workspace": "version:int hash:hash files:int",
    "ResultLine": f"{OP_HEAD} {OP_OUTCOME} artifacts:[ArtifactReference]",
    "UnresolvedOp": f"{OP_HEAD} {OP_RECORD} org auditKeys?:object",
    "ListedOp": f"{OP_HEAD} {OP_RECORD} sentence?",
    "InspectedOp": f"""{OP_HEAD} {OP_RECORD} {OP_OUTCOME} artifacts?:[ArtifactReference] request?:any
        withheld?:bool readable?:Readable""",
    "SizeLimits": "bodyMax:int jsonDepthMax:int argvEntriesMax:int argvBytesMax:int policyRulesMax:int "
    "artifactMax:int workspaceFilesMax:int vendorReplyMax:int",
    "Resolution": "outcome:happened|did_not_happen comment? resolvedBy resolvedAt:time",
    "OpenCall": "state:new|joined|undecided askedAt:time runId? opId? requestHash?:hash",
    "Chunk": "sequence:int stream:stdout|stderr text",
    "ArtifactReference": REFERENCE,
    "Artifact": f"{REFERENCE} runId opId? metadata?:object createdAt:time",
    "File": f"""path kind:file|link|folder size?:int contentHash?:hash executable?:bool target? mode:int
        modifiedAt:time redactionLevel:{LEVEL}""",
    "SmallFile": "path contentBase64",
    "ListedTool": "name description? effect? input?:object timeoutMs:int profile?:ListedProfile",
    "ListedProfile": "methods:[string] pathPrefixes:[string]",
    "DeadLetter": """runId specialist state reason createdAt:time retryRunId? settledBy? settledAt?:time
        org? run?:Run""",
    "Approval": """id org state reason? runId opId opStatus? specialist onBehalfOf? runLabels:[string] op
        tool? request?:object requestHash?:hash requestBytes?:int workspaceHash?:hash policyHash:hash ruleId
        description? requirements:[Standing] votes:[Vote] createdAt:time expiresAt:time runEndsAt?:time
        decidedAt?:time approversNeeded?:int canDeny?:bool canApprove?:bool
        whyNotApprove? canClear?:bool warning?
        canApproveInBatch?:bool readable?:Readable namedFiles?:[NamedFile] namedFilesTruncated?:bool
        startupFiles?:[string] namedLinks?:[string] resolvedPath?
        opEnding?:Ending manifestHash:hash
        files?:[SnapshotFile] filesTruncated?:bool call?:VendorCall reference?:Referenced screenshot?:hash""",
    "Standing": """ruleId description? roles?:[string] count:int expiresAfterMs:int clearable:bool
        approvers:int""",
    "Vote": f"person role:{ROLE} decision:approve|deny clear:bool comment? time:time "
    "counts:bool tokenRevoked?:bool unmatched?:bool",
    "Readable": "sentence totals:[ReadableField] fields:[ReadableField] truncated?:bool",
    "ReadableField": "label value? fields?:[ReadableField] columns?:[ReadableColumn] rows?:[any]",
    "ReadableColumn": "label numeric?:bool",
    "NamedFile": f"path size:int contentHash:hash redactionLevel:{LEVEL} canRead:bool",
    "VoteResult": "id approval?:Approval reason? message?",
    "SnapshotFile": f"path size:int contentHash:hash redactionLevel:{LEVEL} artifactId?",
    "VendorCall": "description? effect? method url headers?:object body? bodyBase64? bodyTruncated?:bool",
    "Referenced": "artifactId path? size:int contentHash:hash",
    "Decision": """decision:allow|deny|require_approval ruleId? policyHash?:hash reason? message?
        addLabels?:[string] markSensitive?:bool clearedRules?:[string] requirements?:[Requirement]
        rules?:[RuleFinding]""",
    "RuleFinding": "id effect matched:bool why",
    "RecordedDecision": f"""runId opId time:time decision ruleId? reason? sandboxMode runLabels:[string]
        clearedRules:[string] redactionLevel:{LEVEL} request?:object resolvedPath? readPaths?:[string]
        contentRefSize?:int referencedRequest?""",
    "Event": """position:int type org time:time runId? opId? correlationId? runnerHash?:hash policyHash?:hash
        manifestHash?:hash requestHash?:hash resultHash?:hash actor?:Actor onBehalfOf? op? tool? ruleId?
        decision? reason? durationMs?:int exitCode?:int artifacts?:[object] evidence?:Evidence ...""",
    "Actor": "name? role?",
    "Story": "org runId opId matchedKey op? tool? status? requestedAt:time auditKeys?:any ending?:Ending ...",
    "Ledger": "org origin size:int root signedAt?:time checkpoint stalled? keys:[LedgerKey]",
    "LedgerKey": "publicKey verifierKey",
    "Retention": "contentsMs?:int filesMs?:int",
    "Hold": "id org runId? comment placedBy placedAt:time",
    "Certificate": """runnerId? worker? org? specialist? fingerprint:hash certificate expiresAt:time
        renewAt:time""",
    "Runner": """id org specialist runnerHash:hash buildName tokenId manifestHash?:hash runnerVersion?
        supportedOps?:[string] sandboxMode? enrolledAt:time registeredAt?:time bootedAt?:time revoked:bool""",
    "Publication": """org specialist manifestHash:hash policyHash:hash toolsHash:hash keyId createdAt:time
        expiresAt:time publishedAt:time publishedBy current:bool revoked:bool manifest?:Envelope
        policy?:Policy tools?:object""",
    "Specialist": "org name manifestHash?:hash expiresAt?:time",
    "ManifestKey": "keyId publicKey revoked:bool",
    "Build": """org specialist runnerHash:hash name buildId manifestHash:hash createdAt:time createdBy
        revoked:bool""",
    "Org": f"name role:{ROLE} createdAt:time created?:bool",
    "OrgRole": f"org role:{ROLE}",
    "Token": f"id org person role:{ROLE} createdAt:time createdBy expiresAt:time revoked:bool "
    "issuers:[string]",
    "Revocation": "org kind subject comment? revokedAt:time revokedBy alsoRevoked?:[string]",
    "Secret": "name specialist? version:int origins:[string] keyId? createdAt?:time createdBy endedAt?:time",
    "Webhook": """org name kind origin types:[string] allowPrivateAddress:bool disabled:bool createdAt:time
        deliveredAt?:time lastError? waiting:int""",
    "Worker": """name state draining:bool evidenceKey seenAt?:time version? running?:int capacity?:int
        sandboxBackend? supervisorBuild? verdict?:GO|NO_GO reasons?:[Shortfall]""",
    "Image": "digest:hash org name? size:int importedAt?:time importedBy",
    "Readiness": "ready:bool failing:[Failing] version environment sandbox?:any ...",
    "Failing": "part reason",
    "Period": f"start:time {TALLY}",
    "RunName": "org runId",
}

BYTES = "application/octet-stream"
PARCELS = "application/vnd.capgate.parcels"

# "STATUS[,STATUS] BODY", where the body is an object's name, a list of members, or a media type.
REPLIES = {
    "GET /": "200,304 text/html",
    "GET /inspector/{path}": "200,304 */*",
    "GET /healthz": "200 status",
    "GET /readyz": "200,503 Readiness",
    "GET /metrics": "200 text/plain",
    "GET /v1/approvals": "200 approvals:[Approval] nextCursor? version:hash",
    "GET /v1/approvals/{approval}": "200 Approval",
    "GET /v1/approvals/{approval}/screenshot": f"200 {BYTES}",
    "GET /v1/approvals/{approval}/file": f"200 {BYTES}",
    "POST /v1/approvals/{approval}/approve": "200 Approval",
    "POST /v1/approvals/{approval}/deny": "200 Approval",
    "POST /v1/approvals/votes": "200 results:[VoteResult]",
    "GET /v1/artifacts": "200 artifacts:[Artifact] nextCursor?",
    "GET /v1/artifacts/{artifact}": "200 Artifact",
    "GET /v1/artifacts/{artifact}/content": f"200 {BYTES}",
    "GET /v1/audit": "200 matches:[Story] truncated:bool",
    "POST /v1/bootstrap-tokens": "201 id token expiresAt:time",
    "GET /v1/builds": "200 builds:[Build] nextCursor?",
    "POST /v1/builds": "200,201 Build",
    "POST /v1/certificates": "201 Certificate",
    "GET /v1/dead-letters": "200 deadLetters:[DeadLetter] nextCursor?",
    "GET /v1/dead-letters/{run}": "200 DeadLetter",
    "POST /v1/dead-letters/{run}/retry": "200 DeadLetter",
    "POST /v1/dead-letters/{run}/dismiss": "200 DeadLetter",
    "POST /v1/decisions": "200 Decision",
    "POST /v1/enrolments": "201 Certificate",
    "POST /v1/erasures": "200 runId opId? opsErased:int artifactsErased:int",
    "GET /v1/events": "200 events:[Event] head:int nextCursor? endings?:object",
    "GET /v1/events/export": "200 application/jsonl",
    "GET /v1/events/heads": "200 heads:[LedgerHead]",
    "GET /v1/events/stream": "200 text/event-stream",
    "GET /v1/holds": "200 holds:[Hold] nextCursor?",
    "POST /v1/holds": "201 Hold",
    "DELETE /v1/holds/{hold}": "204",
    "GET /v1/images": "200 images:[Image]",
    "PUT /v1/images/{digest}": "200,201 Image",
    "DELETE /v1/images/{digest}": "204",
    "GET /v1/keys": "200 keys:[ManifestKey]",
    "GET /v1/ledger": "200 Ledger",
    "GET /v1/ledger/consistency": "200 from:int size:int proof:[string] checkpoint?",
    "POST /v1/ledger/epochs": "201 Ledger",
    "GET /v1/ledger/export": "200 application/jsonl",
    "GET /v1/ledger/inclusion": "200 position:int size:int proof:[string] checkpoint?",
    "GET /v1/manifest": "200 Publication",
    "GET /v1/manifests": "200 manifests:[Publication] nextCursor?",
    "POST /v1/manifests": "200,201 Publication",
    "GET /v1/manifests/{hash}": "200 Publication",
    "POST /v1/master-key/rekey": "200 keyId secrets:int tokens:int unopened:[string]",
    "GET /v1/me": f"200 person tokenId expiresAt:time environment systemRole?:{ROLE} orgs:[OrgRole]",
    "GET /v1/oidc/callback": "303",
    "GET /v1/oidc/start": "303",
    "DELETE /v1/open-calls/{op}": "204",
    "GET /v1/orgs": "200 orgs:[Org]",
    "POST /v1/orgs": "200,201 Org",
    "GET /v1/overview": f"200 {TALLY} denials:object periodMs:int periods:[Period]",
    "POST /v1/refresh-failures": "204",
    "POST /v1/registrations": "200 id org specialist buildName manifestHash:hash limits:SizeLimits",
    "GET /v1/retention": "200 Retention",
    "PUT /v1/retention": "200 Retention",
    "GET /v1/revocations": "200 revocations:[Revocation] nextCursor?",
    "POST /v1/revocations": "200,201 Revocation",
    "GET /v1/runners": "200 runners:[Runner] nextCursor?",
    "GET /v1/runs": "200 runs:[Run] nextCursor?",
    "POST /v1/runs": "201 Run",
    "GET /v1/runs/{run}": "200 Run",
    "POST /v1/runs/{run}/artifacts": "201 Artifact",
    "POST /v1/runs/{run}/cancel": "200 Run",
    "GET /v1/runs/{run}/decisions": "200 decisions:[RecordedDecision] nextCursor?",
    "POST /v1/runs/{run}/detach": "200 Run",
    "GET /v1/runs/{run}/files": "200 files:[File] nextCursor?",
    "PUT /v1/runs/{run}/files": "201 Artifact",
    "POST /v1/runs/{run}/files": "201 artifacts:[Artifact]",
    "DELETE /v1/runs/{run}/files": "204",
    "GET /v1/runs/{run}/files/changes": "200 version:int complete:bool files:[File] removed:[string]",
    "GET /v1/runs/{run}/files/content": f"200 {BYTES}",
    "POST /v1/runs/{run}/files/content": "200 files:[SmallFile]",
    "POST /v1/runs/{run}/finish": "200 Run",
    "POST /v1/runs/{run}/heartbeat": "200 Run",
    "POST /v1/runs/{run}/open-calls": "200 OpenCall",
    "GET /v1/runs/{run}/ops": "200 ops:[ListedOp] nextCursor?",
    "POST /v1/runs/{run}/ops": "200 ResultLine",
    "GET /v1/runs/{run}/ops/{op}": "200 ResultLine/InspectedOp",
    "POST /v1/runs/{run}/ops/{op}/cancel": "200 ResultLine",
    "GET /v1/runs/{run}/ops/{op}/output": "200 chunks:[Chunk] done:bool",
    "GET /v1/runs/{run}/ops/{op}/receipt": "200 Receipt",
    "POST /v1/runs/{run}/ops/{op}/resolve": "200 ListedOp",
    "POST /v1/runs/{run}/reclaim": "200 Run",
    "POST /v1/runs/{run}/refusals": "200 ResultLine",
    "POST /v1/runs/{run}/resume": "200 Run",
    "GET /v1/runs/{run}/tools": "200 tools:[ListedTool]",
    "GET /v1/secrets": "200 secrets:[Secret]",
    "GET /v1/secrets/{name}": "200 secrets:[Secret]",
    "PUT /v1/secrets/{name}": "200,201 Secret",
    "DELETE /v1/secrets/{name}": "204",
    "GET /v1/session": "200 oidc:bool problem?",
    "POST /v1/session": "204",
    "DELETE /v1/session": "204",
    "POST /v1/sign-in-links": "201 path expiresAt:time",
    "GET /v1/specialists": "200 specialists:[Specialist]",
    "GET /v1/tokens": "200 tokens:[Token] nextCursor?",
    "POST /v1/tokens": "201 id person token expiresAt:time",
    "GET /v1/unresolved-ops": "200 ops:[UnresolvedOp] nextCursor?",
    "GET /v1/warnings": "200 dangerFullAccess:[RunName]",
    "GET /v1/webhooks": "200 webhooks:[Webhook]",
    "PUT /v1/webhooks/{name}": "200,201 name origin kind types:[string] secret?",
    "DELETE /v1/webhooks/{name}": "204",
    "POST /v1/webhooks/{name}/test": "204",
    "POST /v1/worker-certificates": "201 Certificate",
    "POST /v1/worker/assignments": f"200 {PARCELS}",
    "POST /v1/worker/blobs": f"200 {BYTES}",
    "POST /v1/worker/closings": "204",
    "POST /v1/worker/heartbeat": "200 HeartbeatReply",
    "POST /v1/worker/image": "200 application/x-tar",
    "POST /v1/worker/link": f"200 {PARCELS}",
    "POST /v1/worker/output": "204",
    "POST /v1/worker/reports": "204",
    "GET /v1/workers": "200 workers:[Worker]",
    "PUT /v1/workers/{worker}": "200,201 name keyId",
    "DELETE /v1/workers/{worker}": "204",
    "POST /v1/workers/{worker}/drain": "200 name",
    "POST /v1/workers/{worker}/resume": "200 name",
}

# The bodies that a handler reads for itself, without a field table on its route.
RAW_BODIES = {
    "PUT /v1/images/{digest}": "application/x-tar",
    "POST /v1/runs/{run}/artifacts": BYTES,
    "PUT /v1/runs/{run}/files": BYTES,
    "POST /v1/runs/{run}/ops": "Op",
    "POST /v1/worker/heartbeat": "Heartbeat",
    **{
        f"POST /v1/worker/{name}": PARCELS
        for name in ("blobs", "closings", "image", "link", "output", "reports")
    },
}
