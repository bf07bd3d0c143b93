// Artifacts: a table of them, previews and downloads. A preview is plain text or a raster image, nothing else.
import { holds, request } from "./api.js";
import { h, route, withQuery } from "./dom.js";
import { hash, size } from "./format.js";
import { badge, button, code, empty, loaded, note } from "./widgets.js";

const TEXT_MAX = 128 * 1024;
const IMAGE_MAX = 16 * 1024 * 1024;
const SIGNATURES = { "image/png": [0x89, 0x50, 0x4e, 0x47], "image/jpeg": [0xff, 0xd8, 0xff] };

const contentPath = (artifact) => route`/v1/artifacts/${artifact.id}/content`;
const nameOf = (artifact) => artifact.path ?? artifact.label ?? artifact.kind;

export function mayRead(artifact, org) {
  return holds(artifact.redactionLevel === "sensitive" ? ["expert"] : ["expert", "auditor"], org);
}

async function readStart(reply, limit) {
  const chunks = [];
  const reader = reply.body.getReader();
  for (let total = 0; total < limit; total += chunks.at(-1).length) {
    const { value, done } = await reader.read();
    if (done) break;
    chunks.push(value);
  }
  await reader.cancel();
  return new Uint8Array(await new Blob(chunks).slice(0, limit).arrayBuffer());
}

function picture(bytes, type, alt) {
  const src = URL.createObjectURL(new Blob([bytes], { type }));
  return h("img.shot", { src, alt, onload: () => URL.revokeObjectURL(src) });
}

const imageType = (bytes) =>
  Object.keys(SIGNATURES).find((name) => SIGNATURES[name].every((byte, at) => bytes[at] === byte));

/** One of a result's `images`. What its sandbox says it is counts for nothing. */
export function resultImage(image, alt = "An image that the code made") {
  try {
    const bytes = Uint8Array.from(atob(image.data), (character) => character.charCodeAt(0));
    if (imageType(bytes)) return picture(bytes, imageType(bytes), alt);
  } catch {
    // Not base64.
  }
  return note("plain", "An image that cannot be shown here.");
}

export function preview(artifact, org, path = contentPath(artifact), query = {}) {
  return loaded(async () => {
    const reply = await request("GET", path, { query: { ...query, org } });
    const bytes = await readStart(reply, artifact.size > IMAGE_MAX ? TEXT_MAX : IMAGE_MAX);
    const type = imageType(bytes);
    if (type && !(artifact.size > IMAGE_MAX)) return picture(bytes, type, nameOf(artifact));
    if (!bytes.length) return empty("This file is empty.");
    if (bytes.subarray(0, 4096).includes(0)) return empty("This is not text.", "Download it to look at it.");
    const cut = (artifact.size ?? bytes.length) > TEXT_MAX;
    const text = new TextDecoder().decode(bytes.subarray(0, TEXT_MAX), { stream: cut });
    return [code(text), cut && note("plain", `Only the first ${size(TEXT_MAX)} are shown.`)];
  });
}

function showPreview(artifact, org) {
  const close = h("button", { onclick: () => dialog.close() }, "Close");
  const content = [h("div.row", h("h2.grow", nameOf(artifact)), close), preview(artifact, org)];
  const dialog = h(
    "dialog.wide",
    { "aria-label": "Preview", onclose: () => dialog.remove() },
    h("div.stack", content),
  );
  document.body.append(dialog);
  dialog.showModal();
}

export function download(label, path, query, name) {
  return h("a.button.small", { href: withQuery(path, query), download: name }, label);
}

export function artifactActions(artifact, org) {
  if (!mayRead(artifact, org)) return h("span.muted", "Not for your role");
  return h(
    "div.row.end",
    button("Preview", () => showPreview(artifact, org), "small"),
    download("Download", contentPath(artifact), { org }, nameOf(artifact).split("/").at(-1)),
  );
}

export function artifactColumns(org) {
  return {
    File: (artifact) => [
      h("code", nameOf(artifact)),
      " ",
      artifact.redactionLevel === "sensitive" && badge("sensitive"),
    ],
    Version: (artifact) => badge(artifact.version),
    Kind: (artifact) => artifact.kind,
    Size: (artifact) => size(artifact.size),
    Hash: (artifact) => hash(artifact.contentHash),
    " ": (artifact) => artifactActions(artifact, org),
  };
}
