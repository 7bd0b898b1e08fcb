'use strict';

const { openStream } = require('./stream');

/**
 * @typedef {import('./connection').Connection} Connection
 * @typedef {import('../hostd').SyncCalls} SyncCalls
 */

/**
 * @param {Connection} connection
 * @param {import('../hostd').SyncOptions} [options]
 * @returns {Promise<import('../hostd').Registration>}
 */
function sync(connection, { onError = (error) => process.emitWarning(error), ...params } = {}) {
  return new Promise((resolve, reject) => {
    let bound = false;
    const subscription = connection.subscribe({
      method: 'sync',
      // These two are stored. Sent to a new child, they would undo an unbind or a later limit.
      params: () => (bound ? { ...params, collections: undefined, outbox: undefined } : params),
      opened() {
        bound = true;
        resolve({ close: subscription.cancel });
      },
      notified() {},
      failed(error) {
        if (!bound) reject(error);
        else if (error.code !== 'closed') onError(error);
      },
    });
  });
}

/**
 * @param {Connection} connection
 * @returns {SyncCalls}
 */
function makeSyncCalls(connection) {
  /** @param {string} method @param {object} params */
  const wait = async (method, params) => void (await connection.request(method, params, { repeat: true }));
  /** @param {string} method @param {object} params */
  const changeOutbox = async (method, params) => /** @type {{count: number}} */ (await connection.request(method, params)).count;
  return {
    sync: (options) => sync(connection, options),
    syncOnce: (options) => connection.request('syncOnce', { ...options }, { repeat: true }),
    unbind: async (options = {}) => void (await connection.request('unbind', options)),
    syncStatus: () => connection.request('syncStatus', {}, { repeat: true }),
    watchSync: () =>
      openStream(connection, {
        method: 'watchSync',
        params: () => ({}),
        notified: (/** @type {import('../hostd').SyncStatus} */ status) => status,
      }),
    syncNow: (options = {}) => wait('syncNow', options),
    waitLive: (options = {}) => wait('waitLive', options),
    waitConfirmed: (version, options) => wait('waitConfirmed', { ...options, version }),
    outbox: (options = {}) => connection.request('outbox', options, { repeat: true }),
    retry: (which) => changeOutbox('retry', which),
    discard: (which) => changeOutbox('discard', which),
  };
}

module.exports = { makeSyncCalls };
