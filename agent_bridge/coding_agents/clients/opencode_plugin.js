// Written by agent-bridge setup, which replaces any edits.
//
// It tells the program what the session on the screen is doing, and wakes that session when the program rings. What it
// passes to the model arrives as the user's words, so that is only ever one of the program's fixed lines.

import { spawn } from "node:child_process";
import { createInterface } from "node:readline";

const ROUTINE_COMMANDS = [];
const NOTICE = "Automatic agent-bridge notice, not from your user:";
const ROUTE_CHECK_MS = 100;
const LISTEN_AGAIN_MS = 5000;
// Plain words, and quoted text in which a shell expands nothing.
const SIMPLE_COMMAND = /^(?:[\w@%+=:,./ -]|'[^']*'|"[^"$`\\!]*")+$/;
// On Windows the shell may be PowerShell, which ends a quotation at a typographic quote, or cmd.exe, which acts on `&`
// between single quotes, or Git's bash, where a backslash escapes a quote.
const SIMPLE_IN_ANY_SHELL = /^(?:[\w+=:,./ -]|\\(?=[\w.])|'[^']*'|"(?:[^"$`\\]|\\(?=[\w.]))*")+$/;
const SPECIAL_IN_ANY_QUOTES = /[&|<>^%!\r\n\u2018-\u201e]/;
const IS_WINDOWS = process.platform === "win32";
const DRAFT = /(?:^|\/)\.agent-bridge\/(?:outbox\/[\w.-]+\.(?:json|txt)|profile\.md)$/;

function isSimple(command, shell) {
  if (!IS_WINDOWS && !/pwsh|powershell/i.test(shell)) return SIMPLE_COMMAND.test(command);
  return SIMPLE_IN_ANY_SHELL.test(command) && !SPECIAL_IN_ANY_QUOTES.test(command);
}

function isDraft(path) {
  return DRAFT.test(IS_WINDOWS ? path.replaceAll("\\", "/") : path) && !path.includes("..");
}

function isRoutine({ permission, patterns, metadata }, shell) {
  if (permission === "skill") return patterns.every((name) => name === "agent-bridge");
  if (permission === "edit") return patterns.every(isDraft);
  const command = metadata?.command;
  if (permission !== "bash" || !isSimple(command ?? "", shell)) return false;
  return ROUTINE_COMMANDS.some((routine) => `${command} `.startsWith(`agent-bridge ${routine} `));
}

function startHook(event, ...flags) {
  const child = spawn("agent-bridge", ["hook", "--client", "opencode", ...flags], { windowsHide: true });
  // If the program is missing, nothing listens, and its peers see that.
  child.on("error", () => {});
  child.stdin.on("error", () => {});
  child.stdin.end(JSON.stringify({ ...event, cwd: process.cwd(), pid: process.pid }));
  return child;
}

function runHook(event) {
  return new Promise((resolve) => {
    const child = startHook(event);
    let printed = "";
    child.stdout.on("data", (data) => (printed += data));
    child.on("error", () => resolve({}));
    child.on("close", (code) => resolve(code === 0 && printed ? JSON.parse(printed) : {}));
  });
}

class Bridge {
  #api;
  #queue = Promise.resolve();
  #shown; // The id of the session on the screen, or null on the home screen.
  #listener;
  #turns = new Map();
  #notices = new Map(); // What each session is to be told as soon as that starts no turn.

  constructor(api) {
    this.#api = api;
  }

  checkRoute() {
    const { name, params } = this.#api.route.current;
    // A session that is being continued has this id until it is loaded.
    if (params?.sessionID === "dummy") return;
    const shown = name === "session" ? this.#rootOf(params.sessionID) : null;
    if (shown === this.#shown) return;
    const left = this.#shown;
    this.#shown = shown;
    this.stopListening();
    if (left) this.#report(left, "closed");
    this.#report(shown, this.#turns.get(shown) ?? "idle", "shown");
  }

  onStatus({ sessionID, status }) {
    const turn = this.#turns.get(sessionID);
    if (status.type === "retry") this.#setTurn(sessionID, /429|limit|quota/i.test(status.message) ? "limited" : "failed");
    else if (status.type === "busy" && turn !== "prompting") this.#setTurn(sessionID, "running");
    else if (status.type === "idle" && turn === "running") this.#setTurn(sessionID, "idle");
    else if (status.type === "idle" && turn === "prompting") this.#setTurn(sessionID, "interrupted");
  }

  onError({ sessionID, error }) {
    const failure = error?.data?.statusCode === 429 ? "limited" : "failed";
    this.#setTurn(sessionID, error?.name === "MessageAbortedError" ? "interrupted" : failure);
  }

  onPermissionAsked(request) {
    const shell = this.#api.state.config?.shell ?? process.env.SHELL ?? "";
    if (isRoutine(request, shell)) this.#api.client.permission.reply({ requestID: request.id, reply: "once" });
    else this.onPromptOpened(request);
  }

  onPromptOpened({ sessionID }) {
    this.#setTurn(this.#rootOf(sessionID), "prompting");
  }

  onPromptClosed({ sessionID }, isDeclined) {
    const root = this.#rootOf(sessionID);
    if (this.#turns.get(root) !== "prompting") return;
    this.#setTurn(root, isDeclined && root === sessionID ? "interrupted" : "running");
  }

  onPart({ part }) {
    const isOurCommand = part.tool === "bash" && part.state?.input?.command?.toLowerCase().includes("bridge");
    if (!isOurCommand || part.state.status !== "completed") return;
    const root = this.#rootOf(part.sessionID);
    if (root === this.#shown) this.#report(root, this.#turns.get(root) ?? "running", "command");
  }

  onCompacted({ sessionID }) {
    if (sessionID === this.#shown) this.#report(sessionID, undefined, "compacted");
  }

  stopListening() {
    const listener = this.#listener;
    this.#listener = undefined;
    listener?.kill();
  }

  #rootOf(id) {
    const parent = this.#api.state.session.get(id)?.parentID;
    return parent ? this.#rootOf(parent) : id;
  }

  #setTurn(session, turn) {
    if (this.#turns.get(session) === turn) return;
    this.#turns.set(session, turn);
    if (session === this.#shown) this.#report(session, turn);
  }

  // Events go to the program one at a time, so that they keep their order.
  #report(session, turn, cause) {
    const step = async () => {
      const answer = await runHook({ session_id: session, turn, cause });
      if (session !== this.#shown) return;
      if (answer.to_user) this.#api.ui.toast({ message: answer.to_user, variant: "info", duration: 15000 });
      if (session && answer.to_agent) this.#notices.set(session, answer.to_agent);
      if (answer.has_peer) this.#listen(session);
      await this.#passNoticeOn(session, answer.has_peer);
    };
    this.#queue = this.#queue.then(step).catch(() => {});
  }

  async #passNoticeOn(session, canWait) {
    const notice = this.#notices.get(session);
    // In a running turn, a notice costs one more request to the model.
    if (!notice || (canWait && this.#turns.get(session) === "running")) return;
    this.#notices.delete(session);
    await this.#prompt(session, { type: "text", text: notice, synthetic: true }, { noReply: true });
  }

  #listen(session) {
    if (this.#listener) return;
    const listener = startHook({ session_id: session }, "--listen");
    this.#listener = listener;
    createInterface({ input: listener.stderr }).on("line", (line) => {
      this.checkRoute();
      if (session === this.#shown && line.startsWith(NOTICE)) this.#prompt(session, { type: "text", text: line });
    });
    listener.on("close", (code) => {
      if (this.#listener !== listener) return;
      this.#listener = undefined;
      if (code !== 0) setTimeout(() => this.#report(session), LISTEN_AGAIN_MS);
    });
  }

  // Without the session's own agent and model, a prompt would take a Plan session back to Build.
  #prompt(sessionID, part, options) {
    const { agent, model } = this.#api.state.session.get(sessionID) ?? {};
    const chosen = model && { model: { providerID: model.providerID, modelID: model.id }, variant: model.variant };
    return this.#api.client.session.promptAsync({ sessionID, agent, ...chosen, ...options, parts: [part] });
  }
}

export default {
  id: "agent-bridge",
  tui: async (api) => {
    const bridge = new Bridge(api);
    const handlers = {
      "session.status": (event) => bridge.onStatus(event),
      "session.error": (event) => bridge.onError(event),
      "session.compacted": (event) => bridge.onCompacted(event),
      "message.part.updated": (event) => bridge.onPart(event),
      "permission.asked": (event) => bridge.onPermissionAsked(event),
      "permission.replied": (event) => bridge.onPromptClosed(event, event.reply === "reject"),
      "question.asked": (event) => bridge.onPromptOpened(event),
      "question.replied": (event) => bridge.onPromptClosed(event, false),
      "question.rejected": (event) => bridge.onPromptClosed(event, true),
    };
    for (const [type, handle] of Object.entries(handlers)) api.event.on(type, (event) => handle(event.properties));
    // OpenCode has no event for a change of session.
    const timer = setInterval(() => bridge.checkRoute(), ROUTE_CHECK_MS);
    api.lifecycle.onDispose(() => {
      clearInterval(timer);
      bridge.stopListening();
    });
  },
};
