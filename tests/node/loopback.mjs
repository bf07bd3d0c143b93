// For `node --import`: a program that would listen on every interface listens on loopback, and says where.
import net from "node:net";

const listen = net.Server.prototype.listen;
net.Server.prototype.listen = function (port, ...rest) {
  if (!/^\d+$/.test(String(port))) return listen.call(this, port, ...rest);
  // Naming a host would make the binding wait for a look-up, and some callers read the port at once.
  const handle = net._createServerHandle("127.0.0.1", Number(port), 4);
  this.once("listening", () => console.log(`http://127.0.0.1:${this.address().port}`));
  return listen.call(this, handle, ...rest.filter((argument) => typeof argument === "function"));
};

// Nor does it fetch from anywhere else, as the conformance suite would for a client's metadata document.
const { fetch } = globalThis;
globalThis.fetch = (target, ...rest) =>
  ["localhost", "127.0.0.1"].includes(new URL(target.url ?? target).hostname)
    ? fetch(target, ...rest)
    : Promise.reject(new Error("only loopback may be reached"));
