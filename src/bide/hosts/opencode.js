// Written by `bide setup opencode`, which overwrites it. It tells bide which conversation is calling,
// and brings wakes into conversations that are idle.
import { spawn } from "node:child_process"
import { createInterface } from "node:readline"

const HOOK = __HOOK__
const TOOLS = ["bide_exec", "bide_process", "bide_park"]
const RETRY_MS = 10000

export const Bide = async ({ client }) => {
  // The terminal interface runs its server in a worker. `opencode run` exits when its turn ends.
  const attended = !process.argv.slice(2).includes("run")
  const conversations = new Map()

  const read = async (id) => (await client.session.get({ path: { id }, throwOnError: true })).data

  function hook(session, listen) {
    const child = spawn(HOOK[0], HOOK.slice(1), { stdio: ["pipe", "pipe", "ignore"] })
    for (const part of [child, child.stdin]) part.on("error", () => {})
    const presence = { pid: process.pid, attended, mode: session.agent ?? "" }
    child.stdin.write(JSON.stringify({ id: session.id, presence, listen }) + "\n")
    return child
  }

  // Left out, the agent would be the default one, which may be allowed more than this conversation's.
  async function prompt(id, text) {
    const { agent, model } = await read(id)
    const body = {
      agent,
      model: model && { providerID: model.providerID, modelID: model.id },
      variant: model?.variant,
      parts: [{ type: "text", text }],
    }
    await client.session.promptAsync({ path: { id }, body, throwOnError: true })
  }

  async function follow(id, idle) {
    conversations.get(id)?.stop?.()
    const state = { idle }
    conversations.set(id, state)
    const session = await read(id)
    if (session.parentID || conversations.get(id) !== state) return
    const child = hook(session, idle && attended)
    state.stop = () => child.stdin.end()
    const again = () => conversations.get(id) === state && follow(id, idle).catch(() => {})
    child.once("exit", (code) => code !== 0 && setTimeout(again, RETRY_MS).unref())
    createInterface({ input: child.stdout }).once("line", async (line) => {
      if (child.stdin.writableEnded) return
      state.stop = undefined // the turn that this starts must not cut off the answer
      try {
        const text = JSON.parse(line)
        if (text) await prompt(id, text)
        child.stdin.end("\n")
      } catch {
        child.stdin.end()
        setTimeout(again, RETRY_MS).unref()
      }
    })
  }

  return {
    "tool.execute.before": async ({ tool, sessionID }, { args }) => {
      if (!TOOLS.includes(tool)) return
      const { agent, model, parentID } = await read(sessionID)
      const name = model ? `${model.providerID}/${model.id}` : ""
      // A subagent that ends its turn is finished.
      const presence = parentID || !agent ? {} : { pid: process.pid, attended, mode: agent, model: name }
      args._bide = new URLSearchParams({ id: sessionID, ...presence }).toString()
    },
    "tool.execute.after": async ({ tool, args }) => {
      if (TOOLS.includes(tool) && args) delete args._bide
    },
    event: async ({ event }) => {
      if (event.type !== "session.status") return
      const { sessionID, status } = event.properties
      const idle = status.type === "idle"
      if (conversations.get(sessionID)?.idle !== idle) follow(sessionID, idle).catch(() => {})
    },
  }
}
