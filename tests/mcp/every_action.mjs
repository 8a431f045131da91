// Drives every action through the TypeScript SDK. Arguments: the folder that holds it, then the server's command.
import assert from "node:assert/strict"
import { writeFileSync } from "node:fs"
import { createServer } from "node:http"
import { createRequire } from "node:module"

const [modules, command, ...args] = process.argv.slice(2)
const require = createRequire(`${modules}/`)
const { Client } = require("@modelcontextprotocol/sdk/client/index.js")
const { StdioClientTransport } = require("@modelcontextprotocol/sdk/client/stdio.js")

const client = new Client({ name: "node", version: "1" })
await client.connect(new StdioClientTransport({ command, args, env: process.env }))
const { tools } = await client.listTools()
const unused = new Set(tools.flatMap(({ inputSchema: { properties: p } }) => (p.action ?? p.mode)?.enum ?? []))

async function call(name, fields) {
  unused.delete(fields.action ?? fields.mode)
  const result = await client.callTool({ name, arguments: fields }, undefined, { timeout: 200000 })
  assert(!result.isError, result.content[0].text)
  return result.structuredContent
}
const start = async (command, more) => (await call("exec", { command, background: true, ...more })).sessionId
const act = (action, sessionId, more) => call("process", { action, sessionId, ...more })

async function park(mode, fields) {
  let result = await call("park", { mode, ...fields })
  while (result.status === "parked") result = await call("park", { mode: "wait", token: result.token })
  return result.outcome
}

const shell = await start("bash --norc", { pty: true })
const shows = async (text) =>
  assert.equal(await park("for_process", { sessionId: shell, success_when: `body contains:${text}` }), "matched")
await act("write", shell, { data: "echo $((1 + 1))a\n" })
await shows("2a")
await act("send-keys", shell, { literal: "echo $((2 + 2))b", keys: ["Enter"] })
await shows("4b")
await act("resize", shell, { cols: 90, rows: 20 })
await act("paste", shell, { text: "stty size" })
await act("submit", shell)
await shows("20 90")
assert.match((await act("screen", shell)).screen, /20 90/)
assert.match((await act("log", shell)).output, /2a/)
assert.equal((await act("poll", shell)).status, "running")
assert.equal((await act("kill", shell)).status, "killed")
await act("clear", shell)
await act("remove", await start("sleep 600"))
assert.deepEqual((await act("list")).sessions, [])

const server = createServer((_, response) => response.end("ok"))
await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve))
const { port } = server.address()
writeFileSync("there", "")
const [file, never] = [{ mode: "for_file", path: "there" }, { mode: "for_event", name: "never" }]
assert.equal(await park("delay", { duration: "0.1s" }), "elapsed")
assert.equal(await park("until", { when: "+1s" }), "elapsed")
assert.equal(await park("for_url", { url: `http://127.0.0.1:${port}/`, probe_now: true }), "matched")
assert.equal(await park("for_cmd", { cmd: "true", probe_now: true }), "matched")
assert.equal(await park("for_port", { port }), "matched")
assert.equal(await park("for_file", { path: "there" }), "matched")
assert.equal(await park("any", { of: [file, never] }), "matched")
assert.equal(await park("all", { of: [file, { mode: "delay", duration: "0.1s" }] }), "matched")
assert.equal(await park("for_ci", {}), "failed")
const ticking = await call("park", { mode: "every", interval: "1h" })
assert.equal(ticking.repeat, true)

const { token } = await call("park", never)
await call("park", { mode: "note", token, text: "a note" })
assert((await call("park", { mode: "list" })).parks.some((park) => park.token === token))
assert.equal((await call("park", { mode: "cancel", token })).status, "cancelled")
assert.equal((await call("park", { mode: "wait", token })).status, "cancelled")

assert.deepEqual([...unused], [])
server.close()
await client.close()
