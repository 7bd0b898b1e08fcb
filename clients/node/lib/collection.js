'use strict';

const { ask, demand, registerSource } = require('./source');
const { openStream } = require('./stream');

/**
 * @template {object} T
 * @param {import('./connection').Connection} connection
 * @param {import('../hostd').Database['commit']} commit
 * @param {string} collection
 * @returns {import('../hostd').Collection<T>}
 */
function makeCollection(connection, commit, collection) {
  /** @param {Extract<import('../hostd').Op, {key: import('../hostd').Key}>} op @param {import('../hostd').RowOptions} [options] */
  const write = (op, { ifVersion, ...options } = {}) => commit([{ ...op, ifVersion }], options);
  /** @type {<R>(method: string, params?: object) => Promise<R>} */
  const read = (method, params) => connection.request(method, { ...params, collection }, { repeat: true });
  return {
    put: (key, value, options) => write({ op: 'put', collection, key, value }, options),
    insert: (key, value, options) => write({ op: 'insert', collection, key, value }, options),
    patch: (key, value, options) => write({ op: 'patch', collection, key, value }, options),
    incr: (key, field, by, options) => write({ op: 'incr', collection, key, field, by }, options),
    delete: (key, options) => write({ op: 'delete', collection, key }, options),
    get: (key) => read('get', { key }),
    query: (query) => read('query', query),
    count: (filter) => read('count', filter),
    demand: (what, { timeoutMs, onError } = {}) => demand(connection, { ...what, timeoutMs, collection }, onError),
    ask: (name, args, options) => ask(connection, { ...options, name, args, collection }),
    source: (source, options) => registerSource(connection, collection, source, options),
    live(query) {
      /** @type {import('../hostd').Row<T>[]} */
      let rows = [];
      return openStream(connection, {
        method: 'live',
        params: () => ({ ...query, collection }),
        backlog: 64,
        /** @param {import('../hostd').LiveResult<T>} result @returns {import('../hostd').LiveResult<T>} */
        opened: (result) => ({ ...result, rows: [...(rows = result.rows)] }),
        /** @param {{version: number, diffs: import('../hostd').Diff<T>[]}} update */
        notified: (update) => ({ ...update, rows: [...(rows = applyDiffs(rows, update.diffs))] }),
      });
    },
  };
}

/**
 * @template T
 * @param {import('../hostd').Row<T>[]} rows
 * @param {import('../hostd').Diff<T>[]} diffs
 * @returns {import('../hostd').Row<T>[]}
 */
function applyDiffs(rows, diffs) {
  const replaced = new Set(diffs.map((diff) => diff.from));
  const placed = new Map(diffs.filter((diff) => diff.index >= 0).map(({ kind, from, index, ...row }) => [index, row]));
  const kept = rows.filter((_, index) => !replaced.has(index));
  let next = 0;
  return Array.from({ length: kept.length + placed.size }, (_, index) => placed.get(index) ?? kept[next++]);
}

module.exports = { makeCollection };
