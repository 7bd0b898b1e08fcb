'use strict';
// Run by the Go tests, with a server at $HOSTD_UPSTREAM that refuses the login of $REFUSED_UPSTREAM.
const assert = require('node:assert/strict');
const { execFileSync } = require('node:child_process');
const { EventEmitter, once } = require('node:events');
const { join } = require('node:path');
const { group, childOf, failure, until } = require('./support');

const confirm = async (db, key) => db.waitConfirmed((await db.collection('notes').put(key, {})).version);

// stopOf starts a sync, and resolves to the error that stops it.
async function stopOf(db, options, meanwhile = async () => {}) {
  const events = new EventEmitter();
  const stopped = once(events, 'stop');
  await db.sync({ ...options, onError: (error) => events.emit('stop', error) });
  await meanwhile();
  return (await stopped)[0];
}

group('a sync comes back with its child, and passes to another client', async (member) => {
  const [first, second, far] = [await member(), await member(), await member('far.db')];
  const options = { scope: 'node-failover', collections: ['notes'], outbox: { count: 50 } };
  const states = await first.watchSync();
  const [sync] = await Promise.all([first.sync(options), confirm(first, 'a')]);
  await until(states, ({ state }) => state === 'live');
  process.kill(await childOf(first), 'SIGKILL');
  await confirm(first, 'b');

  await second.sync(options);
  await second.waitLive({ scope: options.scope });
  await sync.close();
  await confirm(first, 'c');
  assert.deepEqual((await second.status()).roles.map((role) => role.pid), [await childOf(second)]);
  await first.syncNow({ scope: options.scope });
  assert.equal((await far.syncOnce(options)).pending, 0);
  assert.equal(await far.collection('notes').count(), 3);
});

group('blocked transactions are listed, forced and discarded', async (member) => {
  const [here, far] = [await member(), await member('far.db')];
  const options = { scope: 'node-outbox', collections: ['notes'] };
  for (const db of [far, here]) {
    for (const key of ['a', 'b']) await db.collection('notes').insert(key, { far: db === far });
    assert.equal((await db.syncOnce(options)).blocked, db === far ? 0 : 2);
  }
  const blocked = await here.outbox({ blocked: true });
  assert.deepEqual(blocked.map(({ error, ops }) => [error.code, ops[0].key]), [['exists', 'a'], ['exists', 'b']]);
  assert.equal(await here.retry({ ids: [blocked[0].id], force: true }), 1);
  assert.equal(await here.discard({ blocked: true }), 1);
  await here.syncOnce(options);
  assert.deepEqual((await here.collection('notes').query()).rows.map((row) => row.value), [{ far: false }, { far: true }]);
  assert.deepEqual(await here.outbox(), []);
});

group('a new child does not bind a scope that was unbound', async (member, dir) => {
  const db = await member();
  const error = await stopOf(db, { scope: 'node-unbound', collections: ['notes'] }, async () => {
    // The event loop does not run in between, so the client learns of the death after the unbind.
    process.kill(await childOf(db), 'SIGKILL');
    execFileSync('hostd', ['sync', 'unbind', '--scope', 'node-unbound', '--db', join(dir, 'test.db')]);
  });
  assert.equal(error.kind, 'not_found');
  assert.deepEqual(await db.syncStatus(), []);
});

group('a bad address and a refused login are told', async (member) => {
  const db = await member();
  await assert.rejects(db.sync({ upstream: 'postgres://[', collections: ['notes'] }), failure('invalid'));
  const upstream = process.env.REFUSED_UPSTREAM;
  assert.equal((await stopOf(db, { upstream, collections: ['notes'] })).code, 'access');
  const warned = once(process, 'warning');
  await db.sync({ upstream });
  assert.equal((await warned)[0].code, 'access');
  await db.unbind();
  assert.deepEqual(await db.syncStatus(), []);
});
