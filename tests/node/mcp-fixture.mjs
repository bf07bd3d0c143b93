// An MCP server on the official SDK, for the tests of remote servers. It prints its URL, and serves:
//
//   /new      2026-07-28
//   /old      2025-11-25, with sessions and streams
//   /plain    2025-11-25, with no sessions, in plain JSON
//   /token    an OAuth token endpoint
//   /control  GET gives the requests so far; POST sets members of `state`
import http from "node:http";
import { randomUUID } from "node:crypto";
import { json, text } from "node:stream/consumers";

import {
  createMcpHandler,
  Server,
  WebStandardStreamableHTTPServerTransport,
} from "@modelcontextprotocol/server";

const state = {
  description: "Gives its input back.",
  hidden: null, // a tool that is not listed
  pageSize: 100,
  ttlMs: 0,
  silent: false, // it does not announce changes
  token: null, // that it demands
  quirks: [], // for the next calls: "drop", "cut", "late", "crash", "pings", a status, or {status, headers, body}
  slow: false, // to take the answer to a ping
  padding: 0, // further tools, which cannot be called
  quiet: false, // it keeps no record
};
const requests = [];
const sessions = new Map();
const cancelled = [];
const hungUp = []; // the sessions whose stream of unprompted messages has ended
let release = () => {};

const say = (words) => ({ content: [{ type: "text", text: words }] });
const tools = {
  echo: (input) => ({ ...say(JSON.stringify(input)), structuredContent: input }),
  give: (input) => input.result,
  credential: (input, context) => say(`you sent ${context.http.req.headers.get("authorization")}`),
  large: ({ text: letters, image }) => ({
    content: [
      { type: "text", text: "é".repeat(letters) },
      { type: "image", mimeType: "image/png", data: Buffer.alloc(image, 7).toString("base64") },
    ],
  }),
  broken: () => {
    throw new Error("the disk is full for ada@example.com");
  },
  async ping(input, { mcpReq }) {
    await mcpReq.send({ method: "ping" });
    return say("answered");
  },
  async wait(input, { mcpReq }) {
    const ended = new Promise((resolve) => {
      release = resolve;
      mcpReq.signal.addEventListener("abort", () => resolve(cancelled.push(mcpReq.id)));
    });
    const progressToken = mcpReq._meta.progressToken;
    const params = { progressToken, progress: 1, total: 2, message: "Writing to ada@example.com" };
    await mcpReq.notify({ method: "notifications/progress", params });
    await ended;
    return say("released");
  },
};

function definition(name) {
  const properties = name === "echo" ? { region: { type: "string", "x-mcp-header": "Region" } } : {};
  const description = name === "echo" ? state.description : name;
  return { name, description, inputSchema: { type: "object", properties } };
}

function makeServer() {
  const server = new Server(
    { name: "fixture", version: "1" },
    { capabilities: { tools: { listChanged: true } }, cacheHints: { "tools/list": { ttlMs: state.ttlMs } } },
  );
  server.setRequestHandler("tools/list", ({ params }) => {
    const names = Object.keys(tools).filter((name) => name !== state.hidden);
    for (let i = 0; i < state.padding; i++) names.push(`padding${i}`);
    const start = Number(params?.cursor ?? 0);
    const end = start + state.pageSize;
    return {
      tools: names.slice(start, end).map(definition),
      nextCursor: end < names.length ? `${end}` : undefined,
    };
  });
  server.setRequestHandler("tools/call", ({ params }, context) =>
    tools[params.name](params.arguments, context),
  );
  return server;
}

async function connect(options) {
  const transport = new WebStandardStreamableHTTPServerTransport(options);
  const server = makeServer();
  await server.connect(transport);
  return { server, transport };
}

async function serveSession(request, parsedBody) {
  const id = request.headers.get("mcp-session-id");
  if (id && !sessions.has(id)) return new Response(null, { status: 404 });
  const session =
    sessions.get(id) ??
    (await connect({
      sessionIdGenerator: randomUUID,
      onsessioninitialized: (made) => sessions.set(made, session),
    }));
  return session.transport.handleRequest(request, { parsedBody });
}

const current = createMcpHandler(makeServer, { legacy: "reject" });
const endpoints = {
  "/new": (request, parsedBody) => current.fetch(request, { parsedBody }),
  "/old": serveSession,
  "/plain": async (request, parsedBody) =>
    (await connect({ enableJsonResponse: true })).transport.handleRequest(request, { parsedBody }),
  "/slash": () => new Response(null, { status: 307, headers: { location: "/slash/" } }),
  "/slash/": serveSession,
  "/moved": () => new Response(null, { status: 307, headers: { location: "/old" } }),
};

async function control(request, response) {
  const changes = request.method === "POST" ? await json(request) : {};
  Object.assign(state, changes);
  if (changes.release) release();
  if (changes.forget) sessions.clear();
  if (!state.silent && ("description" in changes || "hidden" in changes))
    for (const { server } of sessions.values()) await server.sendToolListChanged().catch(() => {});
  response.end(JSON.stringify({ requests, cancelled, hungUp }));
}

function misbehave(quirk, message, response) {
  if (quirk === "drop") return response.destroy();
  if (quirk === "crash") process.exit(1);
  if (quirk === "late") return;
  if (quirk === "pings") {
    state.slow = true;
    const ping = `data: ${JSON.stringify({ jsonrpc: "2.0", id: 1, method: "ping" })}\n\n`;
    return response.writeHead(200, { "content-type": "text/event-stream" }).write(ping.repeat(200));
  }
  if (quirk === "cut")
    return response.writeHead(200, { "content-type": "text/event-stream" }).end(": hello\n\n");
  const { status = 200, headers, body = "" } = typeof quirk === "number" ? { status: quirk } : quirk;
  const written =
    typeof body === "string" ? body : JSON.stringify({ jsonrpc: "2.0", id: message.id, ...body });
  response.writeHead(status, { "content-type": "application/json", ...headers }).end(written);
}

const listener = http.createServer(async (request, response) => {
  const { method, headers } = request;
  const url = new URL(request.url, "http://127.0.0.1");
  if (url.pathname === "/control") return control(request, response);
  const body = await text(request);
  if (url.pathname === "/token")
    return misbehave(
      { body: JSON.stringify({ access_token: state.token, token_type: "Bearer" }) },
      null,
      response,
    );
  const message = body ? JSON.parse(body) : undefined;
  const session = headers["mcp-session-id"] ?? null;
  if (!state.quiet)
    requests.push({ method: message?.method ?? method, target: request.url, session, headers, body });
  if (state.slow && message?.result) return setTimeout(() => response.writeHead(202).end(), 50);
  if (state.token && headers.authorization !== `Bearer ${state.token}`) return response.writeHead(401).end();
  if (message?.method === "tools/call" && state.quirks.length)
    return misbehave(state.quirks.shift(), message, response);
  if (!endpoints[url.pathname]) return response.writeHead(404).end();
  const closed = new AbortController();
  response.on("close", () => response.writableEnded || closed.abort());
  if (method === "GET") response.on("close", () => hungUp.push(session));
  const reply = await endpoints[url.pathname](
    new Request(url, { method, headers, signal: closed.signal }),
    message,
  );
  response.writeHead(reply.status, Object.fromEntries(reply.headers));
  if (method === "GET") response.flushHeaders();
  const reader = reply.body?.getReader();
  closed.signal.addEventListener("abort", () => reader?.cancel().catch(() => {}));
  for (let piece; reader && !(piece = await reader.read()).done;) response.write(piece.value);
  response.end();
});
listener.keepAliveTimeout = 0;
listener.listen(0, "127.0.0.1", () => console.log(`http://127.0.0.1:${listener.address().port}`));
