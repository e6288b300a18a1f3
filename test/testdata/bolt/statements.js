// Runs statements on one node, which has an empty graph.
const assert = require('node:assert/strict')
const { after, test } = require('node:test')
const neo4j = require('neo4j-driver')

const driver = neo4j.driver(`neo4j://${process.argv[2]}`, undefined, { telemetryDisabled: true, useBigInt: true })
after(() => driver.close())

const first = async (text, parameters) => (await driver.executeQuery(text, parameters)).records[0]

async function inSession (settings, use) {
  const session = driver.session(settings)
  try {
    return await use(session)
  } finally {
    await session.close()
  }
}

test('a parameter comes back as it was sent', async () => {
  const values = [
    null, true, 0n, -17n, 2n ** 63n - 1n, -(2n ** 63n), 1.5, NaN, -Infinity, '', 'naïve 🙂', "') DELETE n //", 'x'.repeat(100000),
    new Int8Array([0, -1]), [1n, ['a', null]], { a: { 'b c': [] } }
  ]
  assert.deepEqual((await first('RETURN $values', { values })).get(0), values)
})

test('temporal and spatial parameters are refused by name', async () => {
  const refused = { Date: new neo4j.types.Date(2020, 1, 2), Duration: new neo4j.types.Duration(0, 1, 0, 0), Point: new neo4j.types.Point(7203n, 1, 2) }
  for (const [name, p] of Object.entries(refused)) {
    await assert.rejects(first('RETURN $p', { p }), { code: 'Neo.ClientError.Statement.TypeError', message: new RegExp(`type ${name} `) })
  }
})

test('nodes, relationships and paths have their ids and directions', async () => {
  const { summary } = await driver.executeQuery("CREATE (:Person:Admin {name: 'ann'})-[:KNOWS {since: 2020}]->(:Person {age: 7})<-[:LIKES]-(:Pet)")
  assert.equal(summary.queryType, 'w')
  assert.equal(summary.database.name, 'neo4j')
  const { nodesCreated, relationshipsCreated, propertiesSet, labelsAdded } = summary.counters.updates()
  assert.deepEqual([nodesCreated, relationshipsCreated, propertiesSet, labelsAdded], [3, 2, 3, 4])

  const { p, a, r, b, ids } = (await first('MATCH p = (a:Admin)-[r]->(b)<--(:Pet) RETURN p, a, r, b, [id(a), elementId(a), id(r), elementId(r)] AS ids')).toObject()
  assert.deepEqual([a.labels, a.properties, r.type, r.properties], [['Person', 'Admin'], { name: 'ann' }, 'KNOWS', { since: 2020n }])
  assert.deepEqual([a.identity, a.elementId, r.identity, r.elementId], ids)
  assert.deepEqual([r.start, r.startNodeElementId, r.end, r.endNodeElementId], [a.identity, a.elementId, b.identity, b.elementId])
  assert.deepEqual([p.start, p.segments[0].relationship, p.segments[1].start], [a, r, b])
  assert.equal(p.segments[1].relationship.startNodeElementId, p.end.elementId)
  for (const node of [a, b]) assert.deepEqual((await first('MATCH (n) WHERE elementId(n) = $id RETURN n', { id: node.elementId })).get(0), node)
})

test('rows come as they are asked for', () => inSession({ fetchSize: 100 }, async session => {
  let seen = 0n
  for await (const record of session.run('UNWIND range(1, 100000) AS a UNWIND range(1, 100000) AS b RETURN b')) {
    assert.equal(record.get('b'), ++seen)
    if (seen === 2500n) break
  }
  const lengths = await session.executeRead(async tx => {
    const results = await Promise.all([250n, 350n].map(n => tx.run('UNWIND range(1, $n) AS i RETURN i', { n })))
    return results.map(result => result.records.length)
  })
  assert.deepEqual(lengths, [250, 350])
}))

test("errors have Neo4j's codes, and are not retried", async () => {
  for (const [text, code] of Object.entries({
    'RETURN 1 +': 'Statement.SyntaxError',
    'RETURN $missing': 'Statement.ParameterMissing',
    'UNWIND [1, 0] AS i RETURN 1 / i': 'Statement.ArithmeticError',
    'RETURN date()': 'Statement.UnsupportedOperationError',
    'MATCH (a:Admin) DELETE a': 'Schema.ConstraintValidationFailed'
  })) {
    await assert.rejects(first(text), { code: `Neo.ClientError.${code}`, retryable: false }, text)
  }
  await assert.rejects(first('RETURN\n  nothing'), /line 2, column 3/)
  await assert.rejects(driver.executeQuery('CREATE ()', {}, { routing: 'READ' }), { code: 'Neo.ClientError.Statement.AccessMode' })
  await assert.rejects(driver.executeQuery('RETURN 1', {}, { database: 'movies' }), { code: 'Neo.ClientError.Database.DatabaseNotFound' })
  await assert.rejects(driver.executeQuery('RETURN 1', {}, { impersonatedUser: 'ann' }), /impersonation/)
  const endless = 'UNWIND range(1, 100000) AS a UNWIND range(1, 100000) AS b RETURN count(*)'
  await assert.rejects(driver.executeQuery(endless, {}, { transactionConfig: { timeout: 50 } }), { code: 'Neo.ClientError.Transaction.TransactionTimedOut' })
})

test('a conflict is retried', () => inSession({}, async session => {
  const increment = 'MERGE (c:Counter) SET c.n = coalesce(c.n, 0) + 1 RETURN c.n'
  let attempts = 0
  const count = await session.executeWrite(async tx => {
    const { records } = await tx.run(increment)
    if (++attempts === 1) await driver.executeQuery(increment)
    return records[0].get(0)
  })
  assert.deepEqual([attempts, count], [2, 2n])
}))

test('a bookmark carries a commit to another session', async () => {
  const bookmarks = await inSession({}, async session => {
    await session.run('CREATE (:Marked)')
    return session.lastBookmarks()
  })
  assert.match(bookmarks.join(), /^picket:\d+$/)
  const read = bookmarks => inSession({ bookmarks, database: 'Picket' }, s => s.executeRead(tx => tx.run('MATCH (m:Marked) RETURN m')))
  assert.equal((await read(bookmarks)).records.length, 1)
  for (const bad of ['nonsense', `picket:${2 ** 52}`]) await assert.rejects(read([bad]), { code: 'Neo.ClientError.Transaction.InvalidBookmark' })
})

test('a constraint holds once its command has returned, and plans use its index', async () => {
  await driver.executeQuery("UNWIND range(1, 500) AS i CREATE (:Part {code: 'p' + toString(i)})")
  const { summary } = await driver.executeQuery('CREATE CONSTRAINT codes FOR (p:Part) REQUIRE p.code IS UNIQUE')
  assert.deepEqual([summary.queryType, summary.counters.updates().constraintsAdded], ['s', 1])
  await assert.rejects(first("CREATE (:Part {code: 'p7'})"), { code: 'Neo.ClientError.Schema.ConstraintValidationFailed' })

  const operators = plan => [plan.operatorType, ...plan.children.flatMap(operators)]
  const explained = await driver.executeQuery("EXPLAIN MATCH (p:Part {code: 'p7'}) RETURN p")
  assert.match(operators(explained.summary.plan).join(), /Index/)
})
