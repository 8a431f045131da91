export default function (pi) {
  let stop
  const who = (ctx) => ({
    id: ctx.sessionManager.getSessionId(),
    presence: { pid: process.pid, attended: ctx.hasUI, mode: "" },
  })
  const deliver = (content) =>
    pi.sendMessage({ customType: "bide", content, display: true }, { triggerTurn: true, deliverAs: "followUp" })
  function follow(_, ctx) {
    stop?.()
    stop = listen({ ...who(ctx), listen: ctx.hasUI }, deliver)
  }

  pi.on("session_start", follow)
  pi.on("agent_end", follow)
  pi.on("agent_start", () => stop?.())
  pi.on("session_shutdown", (event, ctx) => {
    stop?.()
    if (event.reason !== "reload" && event.reason !== "quit") start(HOOK, { ...who(ctx), left: true }).stdin.end()
  })
  // It shows no instructions of a server whose tools are direct.
  pi.on("before_agent_start", (event) => ({ systemPrompt: `${event.systemPrompt}\n\n${INSTRUCTIONS}` }))
  pi.on("tool_call", async ({ toolName, input }, ctx) => {
    if (toolName.startsWith("mcp__bide__")) {
      const { id, presence } = who(ctx)
      input._bide = new URLSearchParams({ id, ...presence }).toString()
    }
    const reason = toolName === "bash" && (await advice(input))
    if (reason) return { block: true, reason }
  })
}
