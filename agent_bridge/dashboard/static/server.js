// Requests to the dashboard's process, and its event stream.

const RETRY_MS = 1000;
// Two and a half heartbeats.
const SILENCE_MS = 50000;

/** What the dashboard refused, or its absence, in words for the person. */
export class Failure extends Error {
  constructor(message, status = 0, code = null) {
    super(message);
    this.status = status;
    this.code = code;
  }
}

async function request(path, options = {}) {
  let response;
  try {
    response = await fetch(`/api/${path}`, { ...options, headers: { authorization: `Bearer ${window.bridgeToken}` } });
  } catch {
    throw new Failure("The dashboard is not answering.");
  }
  if (response.ok) return response;
  const { error } = await response.json().catch(() => ({}));
  throw new Failure(error ? `${error.message} ${error.fix}` : "The dashboard refused.", response.status, error?.code);
}

const parsed = (response) => response.json().catch(() => Promise.reject(new Failure("The answer was cut off.")));

export function get(path, query = {}) {
  return request(`${path}?${new URLSearchParams(Object.entries(query).filter(([, value]) => value != null))}`).then(parsed);
}

export const post = (path, body) => request(path, { method: "POST", body: JSON.stringify(body) }).then(parsed);

/** For a job whose failure the connection banner explains, and which the next event repeats. */
export function quietly(promise) {
  return promise.catch((error) => {
    if (!(error instanceof Failure)) throw error;
  });
}

/** Calls `onState` for each state, and `onBreak` with the reason for each break. Returns when another tab takes over. */
export async function follow(onState, onBreak) {
  // EventSource cannot send a header, and would need the token in its address.
  for (;;) {
    const silence = new AbortController();
    let timer;
    try {
      const response = await request("events", { signal: silence.signal });
      const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
      for (let pending = "", read; !(read = await reader.read()).done; ) {
        clearTimeout(timer);
        timer = setTimeout(() => silence.abort(), SILENCE_MS);
        const events = (pending + read.value).split("\n\n");
        pending = events.pop();
        if (events.some((event) => event.startsWith("event: replaced"))) return onBreak("replaced");
        const state = events.findLast((event) => event.startsWith("event: state"));
        if (state) queueMicrotask(() => onState(JSON.parse(state.slice(state.indexOf("{")))));
      }
      onBreak("down");
    } catch (error) {
      onBreak(error.status === 401 ? "refused" : "down");
    } finally {
      clearTimeout(timer);
    }
    await new Promise((resume) => setTimeout(resume, RETRY_MS));
  }
}
