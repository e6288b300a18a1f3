// Logs in to a node that requires a client's certificate. The user ann may use the graph, and stranger is no user.
const assert = require('node:assert/strict')
const { test } = require('node:test')
const neo4j = require('neo4j-driver')

const [address, files] = process.argv.slice(2)

async function create ({ certificate, auth, sessionAuth, scheme = 'neo4j+s' }) {
  const clientCertificate = certificate && { certfile: `${files}/${certificate}.crt`, keyfile: `${files}/${certificate}.key` }
  const driver = neo4j.driver(`${scheme}://${address}`, auth, { telemetryDisabled: true, maxTransactionRetryTime: 0, clientCertificate })
  try {
    await driver.verifyConnectivity()
    await driver.executeQuery('CREATE ()', {}, { auth: sessionAuth })
  } finally {
    await driver.close()
  }
}

const ann = neo4j.auth.basic('ann', 'ann')

test("a certificate's name is the user", async () => {
  await create({ certificate: 'ann' })
  await assert.rejects(create({ certificate: 'stranger' }), { code: 'Neo.ClientError.Security.Forbidden' })
})

test('a password comes before the certificate', async () => {
  await create({ certificate: 'stranger', auth: ann })
  await assert.rejects(create({ certificate: 'ann', auth: neo4j.auth.basic('ann', 'guess') }), { code: 'Neo.ClientError.Security.Unauthorized' })
})

test('a session logs in as another user on the same connection', () => create({ certificate: 'stranger', sessionAuth: ann }))

test('no password makes up for TLS or a certificate', async () => {
  await assert.rejects(create({ auth: ann }), { code: 'ServiceUnavailable' })
  await assert.rejects(create({ auth: ann, scheme: 'neo4j' }), { code: 'ServiceUnavailable' })
})
