'use strict';

const { HostdError } = require('./error');

/** @typedef {'running' | 'paused' | 'ended' | HostdError} State */

/**
 * How a subscription becomes items.
 *
 * @template T, R, N
 * @typedef {object} StreamSpec
 * @property {string} method
 * @property {() => object} params asked for again at each new start
 * @property {(result: R) => T | undefined} [opened]
 * @property {(params: N, method: string) => T} notified
 * @property {number} [backlog] with so many items unread, unsubscribe until they are read
 * @property {boolean} [lossy] a new start would miss items, so a full backlog is an error
 */

/**
 * Resolves once the subscription has begun.
 *
 * @template T, R, N
 * @param {import('./connection').Connection} connection
 * @param {StreamSpec<T, R, N>} spec
 * @returns {Promise<import('../hostd').Stream<T>>}
 */
function openStream(connection, { method, params, opened, notified, backlog = 4096, lossy }) {
  return new Promise((resolve, reject) => {
    /** @type {T[]} */
    const unread = [];
    /** @type {(() => void)[]} */
    const readers = [];
    /** @type {State} */
    let state = 'running';

    /** @param {State} next */
    const stop = (next) => {
      state = next;
      subscription.cancel();
      for (const wake of readers.splice(0)) wake();
    };
    /** @param {T} item */
    const push = (item) => {
      unread.push(item);
      readers.shift()?.();
      if (unread.length >= backlog) stop(lossy ? new HostdError('failed', `the reader fell ${backlog} items behind, and has missed some`) : 'paused');
    };
    /** @returns {import('./connection').Subscription} */
    const start = () =>
      connection.subscribe({
        method,
        params,
        opened(/** @type {R} */ result) {
          const first = opened?.(result);
          if (first) push(first);
          resolve(stream);
        },
        notified: (name, /** @type {N} */ news) => push(notified(news, name)),
        failed(error) {
          reject(error);
          stop(error.code === 'closed' ? 'ended' : error);
        },
      });
    let subscription = start();

    /** @type {import('../hostd').Stream<T>} */
    const stream = {
      [Symbol.asyncIterator]: () => stream,
      async next() {
        while (unread.length === 0) {
          const reached = state;
          if (reached === 'ended') return { done: true, value: undefined };
          if (reached instanceof HostdError) {
            state = 'ended';
            throw reached;
          }
          if (reached === 'paused') [state, subscription] = ['running', start()];
          await new Promise((wake) => readers.push(() => wake(undefined)));
        }
        return { done: false, value: /** @type {T} */ (unread.shift()) };
      },
      async return() {
        stream.close();
        return { done: true, value: undefined };
      },
      close() {
        unread.length = 0;
        stop('ended');
      },
    };
  });
}

module.exports = { openStream };
