'use strict';

const { HostdError } = require('./error');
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
  /**
   * Some options belong to the op, and the rest to the commit.
   *
   * @param {{op: string} & Record<string, unknown>} op
   * @param {import('../hostd').DocumentOptions & import('../hostd').PatchOptions} [options]
   */
  const write = (op, { ifVersion, ifExists, ttlMs, unset, ...options } = {}) =>
    commit([/** @type {import('../hostd').Op} */ ({ ifVersion, ifExists, ttlMs, unset, ...op, collection })], options);
  /** @type {<R>(receipt: Promise<import('../hostd').Receipt>) => Promise<R>} */
  const resultOf = async (receipt) => /** @type {never} */ ((await receipt).results?.[0]);
  /** @type {<R>(method: string, params?: object) => Promise<R>} */
  const read = (method, params) => connection.request(method, { ...params, collection }, { repeat: true });
  return {
    put: (key, value, options) => write({ op: 'put', key, value }, options),
    insert: (key, value, options) => write({ op: 'insert', key, value }, options),
    patch: (key, value, options) => write({ op: 'patch', key, value }, options),
    incr: (key, field, by, options) => write({ op: 'incr', key, field, by }, options),
    delete: (key, options) => write({ op: 'delete', key }, options),
    add: (value, options) => resultOf(write({ op: 'insert', generateKey: true, value }, options)),
    updateQuery: (query, value, options) => resultOf(write({ ...query, op: 'update', value }, options)),
    deleteQuery: (query, options) => resultOf(write({ ...query, op: 'delete' }, options)),
    addIndex: async (index, options) => /** @type {{added: boolean}} */ (await read('addIndex', { ...index, ...options })).added,
    get: (key) => read('get', { key }),
    query: (/** @type {import('../hostd').Query | undefined} */ query) => read('query', query),
    count: (filter) => read('count', filter),
    at(at) {
      if (!Number.isInteger(at)) throw new HostdError('invalid', `a version is a whole number, not ${at}`);
      return {
        get: (key) => read('get', { key, at }),
        query: (/** @type {import('../hostd').Query | undefined} */ query) => read('query', { ...query, at }),
        count: (filter) => read('count', { ...filter, at }),
      };
    },
    keepHistory: async (retention) => void (await read('keepHistory', retention)),
    purgeHistory: async (...key) => void (await read('purgeHistory', rowOrAll(key))),
    dropHistory: async () => void (await read('dropHistory')),
    async *history({ key, after } = {}) {
      for (let more = true; more; ) {
        /** @type {{revisions: import('../hostd').Revision<T>[], more: boolean}} */
        const page = await read('history', { key, after });
        [more, after] = [page.more, page.revisions.at(-1)?.version];
        yield* page.revisions;
      }
    },
    demand: (what, { timeoutMs, onError } = {}) => demand(connection, { ...what, timeoutMs, collection }, onError),
    ask: (name, args, options) => ask(connection, { ...options, name, args, collection }),
    source: (source, options) => registerSource(connection, collection, source, options),
    /** @param {import('../hostd').Query} [query] */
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
 * A key that is given, but undefined, goes as null and is refused.
 *
 * @param {[] | [import('../hostd').Key]} given
 */
const rowOrAll = (given) => (given.length > 0 ? { key: given[0] ?? null } : {});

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
