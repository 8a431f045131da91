// Written by `bide setup`, which overwrites it.
import { spawn, spawnSync } from "node:child_process"
import { createInterface } from "node:readline"

const SERVER = __SERVER__
const HOOK = __HOOK__
const STEER = __STEER__
const INSTRUCTIONS = __INSTRUCTIONS__
const RETRY_MS = 10000

function start([program, ...words], firstLine) {
  const child = spawn(program, words, { stdio: ["pipe", "pipe", "ignore"] })
  for (const part of [child, child.stdin]) part.on("error", () => {})
  child.stdin.write(JSON.stringify(firstLine) + "\n")
  return child
}

// Why a shell command should be a park instead. Nothing if it should run, or if bide does not answer.
function advice(input) {
  if (!STEER || !/sleep/i.test(input?.command)) return
  return new Promise((resolve) => {
    const child = start(STEER, { tool_input: input })
    child.stdin.end()
    child.on("error", () => resolve()).on("close", () => resolve())
    createInterface({ input: child.stdout }).once("line", (line) => {
      try {
        resolve(JSON.parse(line).hookSpecificOutput.permissionDecisionReason)
      } catch {}
    })
  })
}

// Tells bide that the conversation is here. If `request.listen`, it gives the next wake to `deliver`.
// Returns a function that stops it.
function listen(request, deliver) {
  let child, stopped, delivering
  const retry = () => setTimeout(() => stopped || run(), RETRY_MS).unref()
  function run() {
    child = start(HOOK, request)
    child.once("exit", (code) => code !== 0 && retry())
    createInterface({ input: child.stdout }).once("line", async (line) => {
      if (stopped) return
      delivering = true // the turn that this starts must not cut off the answer
      try {
        const text = JSON.parse(line)
        if (text) await deliver(text)
        child.stdin.end("\n")
      } catch {
        child.stdin.end()
        retry()
      }
      delivering = false
    })
  }
  run()
  return () => {
    stopped = true
    if (!delivering) child.stdin.end()
  }
}

