const { joinSession } = await import("@github/copilot-sdk/extension")
const session = await joinSession()
let stop

function follow() {
  stop?.()
  const request = { id: session.sessionId, presence: { pid: process.ppid }, listen: true }
  stop = listen(request, (prompt) => session.send({ prompt }))
}

session.on("assistant.turn_start", () => stop?.())
session.on("session.idle", follow)
follow()

// It ends its extensions when the conversation is replaced, as by /clear.
process.once("SIGTERM", () => {
  const input = JSON.stringify({ id: session.sessionId, presence: { pid: process.ppid }, listen: false, left: true })
  spawnSync(HOOK[0], HOOK.slice(1), { input: input + "\n", timeout: 4000 })
  process.exit(0)
})
