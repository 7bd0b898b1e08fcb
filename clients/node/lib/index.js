'use strict';

const { randomUUID } = require('node:crypto');
const { resolve } = require('node:path');
const { makeCollection } = require('./collection');
const { Connection } = require('./connection');
const { lead, lock } = require('./coordination');
const { HostdError } = require('./error');
const { makeQueue } = require('./queue');
const { openStream } = require('./stream');
const { makeSyncCalls } = require('./sync');

const idPrefix = randomUUID();
let idCount = 0;

/** The ids of one process sort as they were made, so that their receipts share pages. */
const newId = () => `${idPrefix}-${(++idCount).toString(36).padStart(8, '0')}`;

/** @type {typeof import('../hostd').open} */
async function open(path, { command = 'hostd', name = 'node' } = {}) {
  const db = makeDatabase(new Connection(command, ['rpc', `--db=${resolve(path)}`, `--member-name=${name}`]));
  await db.status();
  return db;
}

/**
 * @param {Connection} connection
 * @param {{fence?: {role: string, term: number}, claim?: {job: number, claim: number}}} [fences] params of each commit
 * @returns {import('../hostd').Database}
 */
function makeDatabase(connection, fences) {
  /** @type {import('../hostd').Database['commit']} */
  const commit = (ops, { id = newId(), ...options } = {}) =>
    connection.request('commit', { ...options, ops, id, ...fences }, { repeat: true, commit: id });
  return {
    commit,
    async undo(versions, { force, partial, ...options } = {}) {
      const { results, ...receipt } = await commit([{ op: 'undo', versions: [versions].flat(), force, partial }], options);
      return { ...receipt, .../** @type {import('../hostd').UndoResult} */ (/** @type {unknown} */ (results?.[0])) };
    },
    previewUndo: (versions, options) => connection.request('previewUndo', { ...options, versions: [versions].flat() }, { repeat: true }),
    histories: () => connection.request('histories', {}, { repeat: true }),
    collection: (name) => makeCollection(connection, commit, name),
    queue: (name) => makeQueue(connection, commit, name, (claim) => makeDatabase(connection, { ...fences, claim })),
    watch: (options) => watch(connection, { ...options }),
    status: () => connection.request('status', {}, { repeat: true }),
    presence: () => presence(connection),
    publish: async (channel, value) => void (await connection.request('publish', { channel, value })),
    listen: (channel) =>
      openStream(connection, {
        method: 'listen',
        params: () => ({ channel }),
        notified: (/** @type {import('../hostd').Message} */ message) => message,
        lossy: true,
      }),
    lock: (name, options) => lock(connection, name, options),
    lead: (role, job, options) => lead(connection, role, (term, signal) => job({ db: makeDatabase(connection, { ...fences, fence: { role, term } }), term, signal }), options),
    ...makeSyncCalls(connection),
    request: (method, params = {}) => connection.request(method, params),
    subscribe: (method, params = {}) => subscribe(connection, method, params),
    close: () => connection.close(),
  };
}

/**
 * @param {Connection} connection
 * @param {import('../hostd').WatchOptions} place where to resume
 */
function watch(connection, place) {
  let database = '';
  return openStream(connection, {
    method: 'watch',
    params: () => place,
    opened(/** @type {{version: number, database: string}} */ result) {
      database = result.database;
      place.since ??= result.version;
      place.database ??= database;
      return undefined;
    },
    notified(/** @type {import('../hostd').Commit} */ commit) {
      [place.since, place.database] = [commit.version, database];
      return commit;
    },
  });
}

/** @param {Connection} connection */
function presence(connection) {
  let starts = 0;
  return openStream(connection, {
    method: 'presence',
    params: () => ({}),
    /** @returns {import('../hostd').PresenceEvent | undefined} */
    opened: () => (starts++ > 0 ? { event: 'reset' } : undefined),
    notified: (/** @type {import('../hostd').PresenceEvent} */ event) => event,
  });
}

/**
 * The first item of each start is the method's own answer, if that says anything.
 *
 * @template P
 * @param {Connection} connection
 * @param {string} method
 * @param {object} params
 * @returns {Promise<import('../hostd').Stream<{method: string, params: P}>>}
 */
function subscribe(connection, method, params) {
  return openStream(connection, {
    method,
    params: () => params,
    opened: (/** @type {P & object} */ result) => (Object.keys(result).length > 0 ? { method, params: /** @type {P} */ (result) } : undefined),
    notified: (/** @type {P} */ news, name) => ({ method: name, params: news }),
    lossy: true,
  });
}

module.exports = { open, HostdError };
