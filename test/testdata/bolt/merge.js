// Merges nodes while the first of three is killed. It prints "kill" or "restart", and reads a line once that has been done.
const assert = require('node:assert/strict')
const { once } = require('node:events')
const { setTimeout: sleep } = require('node:timers/promises')
const neo4j = require('neo4j-driver')

const [victim, ...survivors] = process.argv.slice(2)
const settings = { telemetryDisabled: true, disableLosslessIntegers: true }
const driver = neo4j.driver(`neo4j://${victim}`, undefined, settings)

// No constraint guards these, so only the isolation of transactions keeps duplicates out.
const merge = 'MERGE (k:Key {id: $key}) MERGE (w:Write {id: $write}) MERGE (w)-[:OF]->(k)'
const workers = 8
const acknowledged = []
let writes = 0
let attempts = 0
let lost = 0
let stopping = false

// work takes the keys in fours, so that several workers merge each at once.
async function work (run) {
  while (!stopping) {
    const write = writes++
    const summary = await run({ key: Math.floor(write / 4), write })
    if (summary) acknowledged.push({ write, run, server: summary.server.address })
  }
}

async function withRetries (parameters) {
  const session = driver.session()
  try {
    return await session.executeWrite(async tx => {
      attempts++
      return (await tx.run(merge, parameters)).summary
    })
  } finally {
    await session.close()
  }
}

// The driver does not retry a statement by itself. So one may fail with its node, or find no way to learn its outcome.
async function byItself (parameters) {
  const session = driver.session()
  try {
    return (await session.run(merge, parameters)).summary
  } catch (error) {
    assert.ok(error.retryable || error.code.endsWith('TransactionCommitFailed'), error)
    lost++
  } finally {
    await session.close()
  }
}

async function until (what, holds) {
  const deadline = Date.now() + 60000
  while (!await holds()) {
    assert.ok(Date.now() < deadline, `waiting for ${what}`)
    await sleep(20)
  }
}

// tableIs looks at what a node tells a new driver, since one that has been running also drops nodes by itself.
async function tableIs (router, addresses) {
  let writers
  const logger = (_, message) => { writers = message.match(/^Updated routing table.*writers=\[(.*?)\]/)?.[1] ?? writers }
  const fresh = neo4j.driver(`neo4j://${router}`, undefined, { ...settings, logging: { level: 'info', logger } })
  try {
    await fresh.verifyConnectivity()
  } catch (error) {
    assert.ok(error.retryable, error) // a node that is not ready has no table
  } finally {
    await fresh.close()
  }
  return writers === [...addresses].sort().join()
}

async function awaitTable (addresses) {
  for (const router of survivors) await until(`${router} to route to ${addresses}`, () => tableIs(router, addresses))
}

async function awaitWrites (servers) {
  const from = acknowledged.length
  const enough = counts => acknowledged.slice(from).filter(counts).length >= 20
  await until(`writes through ${servers}`, () => enough(a => a.run === withRetries) && servers.every(server => enough(a => a.server === server)))
}

async function ask (action) {
  console.log(action)
  await once(process.stdin, 'data')
}

async function check () {
  const rows = async text => (await driver.executeQuery(text)).records.map(r => r.toObject())
  assert.deepEqual(await rows('MATCH (n) WITH labels(n) AS labels, n.id AS id, count(*) AS copies WHERE copies > 1 RETURN labels, id'), [])
  const stored = await rows('MATCH (w:Write) OPTIONAL MATCH (w)-[:OF]->(k) RETURN w.id AS write, collect(k.id) AS keys')
  for (const { write, keys } of stored) assert.deepEqual(keys, [Math.floor(write / 4)], `the keys of write ${write}`)
  const kept = new Set(stored.map(row => row.write))
  assert.deepEqual(acknowledged.filter(a => !kept.has(a.write)), [], 'acknowledged, and lost')
  console.log(`${writes} writes: ${acknowledged.length} acknowledged, ${lost} failed, ${kept.size} stored; ${attempts} attempts of transactions`)
}

async function main () {
  const all = [victim, ...survivors]
  await until('the victim to know the others', () => tableIs(victim, all))
  await driver.executeQuery('CREATE INDEX FOR (k:Key) ON (k.id)')
  await driver.executeQuery('CREATE INDEX FOR (w:Write) ON (w.id)')
  const working = Promise.all(Array.from({ length: workers }, (_, i) => work(i % 2 ? byItself : withRetries)))

  await awaitWrites(all)
  await ask('kill')
  await awaitTable(survivors)
  await awaitWrites(survivors)
  await ask('restart')
  await awaitTable(all)
  stopping = true
  await working
  await check()
  await driver.close()
  process.stdin.destroy()
}

main()
