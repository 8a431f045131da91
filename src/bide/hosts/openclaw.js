import { loadExecApprovals } from "openclaw/plugin-sdk/exec-approvals-runtime"

const clientInfo = { name: "openclaw", version: "1" }
const message = (id, method, params) => ({ jsonrpc: "2.0", id, method, params })
const HELLO = message(0, "initialize", { protocolVersion: "2025-11-25", capabilities: {}, clientInfo })
const READY = message(undefined, "notifications/initialized")
const NAMES = ["bide_exec", "bide_process", "bide_park", "bide_park_cmd"]
const IDLE_MS = 600000

function coversExec(pattern) {
  const shape = new RegExp(`^${String(pattern).replace(/[^\w:*]/g, ".").replaceAll("*", ".*")}$`, "i")
  return ["exec", "bash", "group:runtime", "group:openclaw"].some((name) => shape.test(name))
}

// bide runs commands on this machine and asks nobody, so a session gets it only if its own exec may do the same.
function mayRunAnything(ctx) {
  // With no model, the call comes through the gateway's HTTP interface, which refuses exec.
  if (!ctx.sessionKey || !ctx.activeModel || ctx.sandboxed) return false
  // The turn that a wake starts is not the owner's either, but it has no sender.
  if (ctx.senderIsOwner === false && ctx.requesterSenderId) return false
  const config = ctx.getRuntimeConfig?.() ?? ctx.runtimeConfig ?? ctx.config ?? {}
  const agent = config.agents?.entries?.[ctx.agentId] ?? config.agents?.list?.find(({ id }) => id === ctx.agentId)
  const { defaults, agents } = loadExecApprovals()
  const policies = [config.tools, agent?.tools].filter(Boolean)
  const limits = [defaults, agents?.["*"], agents?.[ctx.agentId], ...policies.map(({ exec }) => exec)].filter(Boolean)
  const isFree = ({ mode = "full", security = "full", ask = "off", host = "auto" }) =>
    mode === "full" && security === "full" && ask === "off" && ["auto", "gateway"].includes(host)
  // A rule for one provider or sender counts for all.
  const deniesExec = (value, key) =>
    key === "deny" && Array.isArray(value)
      ? value.some(coversExec)
      : typeof value === "object" && Object.entries(value ?? {}).some(([name, inner]) => deniesExec(inner, name))
  return limits.every(isFree) && !deniesExec([policies, config.channels])
}

let listed
function definitions() {
  const input = [HELLO, READY, message(1, "tools/list")].map((line) => JSON.stringify(line) + "\n").join("")
  const list = () => spawnSync(SERVER[0], SERVER.slice(1), { input, encoding: "utf8", timeout: 60000 }).stdout
  return (listed ??= JSON.parse(list().trim().split("\n").at(-1)).result.tools)
}

// One MCP server for each workspace, which ends when it has been idle for a while.
const servers = new Map()
function server(folder) {
  if (servers.has(folder)) return servers.get(folder)
  const child = start([...SERVER, "--project", folder], HELLO)
  const write = (line) => child.stdin.write(JSON.stringify(line) + "\n")
  const waiting = new Map()
  let count = 0
  const idle = setTimeout(() => (waiting.size ? idle.refresh() : end()), IDLE_MS).unref()
  function end() {
    if (servers.get(folder) === call) servers.delete(folder)
    child.stdin.end()
    for (const answer of waiting.values()) answer({ error: { message: "bide stopped. Run `bide doctor`." } })
  }
  async function call(name, args, signal) {
    const id = ++count
    const reply = await new Promise((answer) => {
      waiting.set(id, answer)
      write(message(id, "tools/call", { name, arguments: args }))
      signal?.addEventListener("abort", () => {
        if (waiting.has(id)) write(message(undefined, "notifications/cancelled", { requestId: id }))
        answer({ error: { message: "The call was cancelled." } })
      })
    })
    waiting.delete(id)
    idle.refresh()
    if (reply.error) throw new Error(reply.error.message)
    return { content: reply.result.content, details: reply.result.structuredContent }
  }
  write(READY)
  child.on("error", end).on("close", end)
  createInterface({ input: child.stdout }).on("line", (line) => {
    const reply = JSON.parse(line)
    waiting.get(reply.id)?.(reply)
  })
  servers.set(folder, call)
  return call
}

export default {
  id: "bide",
  name: "bide",
  register(api) {
    const offered = (globalThis[Symbol.for("bide.sessions")] ??= new Set()) // it may load this file twice
    function tools(ctx) {
      offered.delete(ctx.sessionKey)
      if (!mayRunAnything(ctx)) return null
      // A subagent or a scheduled run that ends its turn is finished.
      const attended = !ctx.oneShotCliRun && !/:(subagent|cron):/.test(ctx.sessionKey)
      const presence = attended ? { pid: process.pid, attended, mode: "" } : {}
      // With heartbeat.isolatedSession, a wake's turn has a session of its own, and must still find the commands.
      const id = ctx.sessionKey.replace(/(:heartbeat)+$/, "")
      const _bide = new URLSearchParams({ id, ...presence }).toString()
      const all = definitions().map(({ name, description, inputSchema }) => ({
        name: `bide_${name}`,
        label: `bide ${name}`,
        description: name === "park" ? `${description}\n${INSTRUCTIONS}` : description,
        parameters: inputSchema,
        catalogMode: "direct-only", // or its model finds them only by searching
        execute: (_, args, signal) => server(ctx.workspaceDir ?? process.cwd())(name, { ...args, _bide }, signal),
      }))
      offered.add(ctx.sessionKey)
      return all
    }
    api.registerTool(tools, { names: NAMES })
    api.on("before_tool_call", async ({ toolName, params }, ctx) => {
      const blockReason = toolName === "exec" && offered.has(ctx.sessionKey) && (await advice(params))
      if (blockReason) return { block: true, blockReason }
    })
    // Listing the tools also has bide send, at once, the wakes that found the gateway down.
    api.on("gateway_start", () => void definitions())
  },
}
