const TOOLS = ["bide_exec", "bide_process", "bide_park", "bide_park_cmd"]

export const Bide = async ({ client }) => {
  // The terminal interface runs its server in a worker. `opencode run` exits when its turn ends.
  const attended = !process.argv.slice(2).includes("run")
  const conversations = new Map()

  const read = async (id) => (await client.session.get({ path: { id }, throwOnError: true })).data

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
    const presence = { pid: process.pid, attended, mode: session.agent ?? "" }
    state.stop = listen({ id, presence, listen: idle && attended }, (text) => prompt(id, text))
  }

  return {
    "tool.execute.before": async ({ tool, sessionID }, { args }) => {
      const reason = tool === "bash" && (await advice(args))
      if (reason) throw new Error(reason)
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
