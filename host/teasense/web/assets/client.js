// The daemon's API client. The key is the URL fragment and is never transmitted: see docs/daemon.md.

const TIMEOUT_MS = { live: 10_000, default: 600_000 };
export class DaemonUnavailableError extends Error {}

// With --listen, the URL has the run's token instead: plain HTTP beyond loopback has no crypto.subtle.
const urlToken = new URLSearchParams(location.search).get("token");

async function deriveRunToken() {
  if (urlToken) return urlToken;
  const { run } = await (await fetch("/run", { signal: AbortSignal.timeout(TIMEOUT_MS.live) })).json();
  const encoder = new TextEncoder();
  const key = await crypto.subtle.importKey("raw", encoder.encode(location.hash.slice(1)), { name: "HMAC", hash: "SHA-256" }, false, ["sign"]);
  const signature = await crypto.subtle.sign("HMAC", key, encoder.encode(`${location.port} ${run}`));
  return [...new Uint8Array(signature)].map((byte) => byte.toString(16).padStart(2, "0")).join("");
}

export class DaemonClient {
  #token = null;

  async callOperation(operation, parameters = {}) {
    const authenticationError = new DaemonUnavailableError("This address lacks the right key. `teasense status` gives the whole one.");
    if (!urlToken && location.hash.length < 2) throw authenticationError;
    const cachedToken = this.#token;
    let response, body;
    try {
      this.#token = cachedToken ?? (await deriveRunToken());
      response = await fetch(`/api/${operation}`, {
        method: "POST", body: JSON.stringify(parameters), headers: { Authorization: `Bearer ${this.#token}` },
        signal: AbortSignal.timeout(TIMEOUT_MS[operation] ?? TIMEOUT_MS.default),
      });
      body = await response.json();
    } catch {
      throw new DaemonUnavailableError("The daemon does not answer. This page reconnects automatically.");
    }
    if (response.status === 401) {
      this.#token = null;
      if (cachedToken) return this.callOperation(operation, parameters); // The daemon has restarted.
      throw authenticationError;
    }
    if (response.status === 503) throw new DaemonUnavailableError("The daemon is stopping.");
    if ("error" in body) throw new Error(body.error);
    return body.result;
  }
}
