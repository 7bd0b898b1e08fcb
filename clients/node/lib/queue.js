'use strict';

const { HostdError } = require('./error');

/**
 * @typedef {import('./connection').Connection} Connection
 * @typedef {{job: number, claim: number}} Claim
 * @typedef {(claim: Claim) => import('../hostd').Database} Fencer
 */

/**
 * @template T
 * @param {Connection} connection
 * @param {import('../hostd').Database['commit']} commit
 * @param {string} queue
 * @param {Fencer} fenced
 * @returns {import('../hostd').Queue<T>}
 */
function makeQueue(connection, commit, queue, fenced) {
  /** @template R @param {string} method @param {object} [params] @returns {Promise<R>} */
  const read = (method, params) => connection.request(method, { ...params, queue }, { repeat: true });
  /** @param {string} method @param {object} params */
  const write = async (method, params) => void (await connection.request(method, { ...params, queue }));
  return {
    add: async (value, options) => Number((await commit([{ ...options, op: 'enqueue', queue, value }])).results?.[0]),
    work: (handle, options) => work(connection, queue, handle, fenced, options),
    wait: (job, options) => read('waitJob', { ...options, job }),
    list: (options) => read('jobs', options),
    stats: () => read('queueStats'),
    retry: (...jobs) => write('retryJobs', { jobs }),
    cancel: (...jobs) => write('cancelJobs', { jobs }),
    schedule: (name, line, value, options) => write('schedule', { ...options, name, line, value }),
    unschedule: (name) => write('unschedule', { name }),
    schedules: () => read('schedules'),
  };
}

/**
 * @template T
 * @param {Connection} connection
 * @param {string} queue
 * @param {import('../hostd').JobHandler<T>} handle
 * @param {Fencer} fenced
 * @param {import('../hostd').WorkOptions} [options]
 * @returns {Promise<void>}
 */
function work(connection, queue, handle, fenced, { signal, leaseMs = 30_000, ...options } = {}) {
  return new Promise((resolve, reject) => {
    if (signal?.aborted) return resolve();
    /** @type {Set<{claim: Claim, abandon: () => void}>} */
    const running = new Set();

    /** @param {string} method */
    const tell = (method) => {
      const id = subscription.id();
      if (id) connection.request(method, { subscription: id }).catch(() => {}); // the subscription hears of any trouble
    };
    const stop = () => tell('stopWork');
    const abandonAll = () => running.forEach((attempt) => attempt.abandon());
    const end = () => {
      signal?.removeEventListener('abort', stop);
      abandonAll();
      subscription.cancel();
    };
    /** @param {import('../hostd').Job<T>} job */
    const run = async (job) => {
      const [claim, held] = [{ job: job.id, claim: job.claim ?? 0 }, new AbortController()];
      const heartbeat = setInterval(tell, Math.min(leaseMs * 0.3, 60_000), 'renew');
      const forget = () => running.delete(attempt) && clearInterval(heartbeat);
      const abandon = () => {
        forget();
        held.abort(new HostdError('conflict', `job ${job.id} is no longer this worker's`, { code: 'fenced' }));
      };
      const attempt = { claim, abandon };
      running.add(attempt);
      /** @param {object} outcome */
      const finish = (outcome) => held.signal.aborted || connection.request('finish', { ...outcome, ...claim, subscription: subscription.id() });
      try {
        const { ops, result } = (await handle(job, { db: fenced(claim), signal: held.signal })) ?? {};
        await finish({ ops, result });
      } catch (error) {
        const text = Buffer.from(String(error)).toString(); // a lone surrogate would be refused
        await Promise.allSettled([finish({ error: text })]); // it is refused if the job is another's
      }
      forget();
    };
    const subscription = connection.subscribe({
      method: 'work',
      params: () => ({ ...options, queue, leaseMs }),
      takesLeave: true,
      opened: () => signal?.aborted && stop(),
      /** @param {string} method @param {Claim | {job: import('../hostd').Job<T>}} news */
      notified(method, news) {
        if (method === 'lapsed') tell('renew');
        else if (method === 'stopped') resolve(end());
        else if ('claim' in news) running.forEach(({ claim, abandon }) => claim.job === news.job && claim.claim === news.claim && abandon());
        else if (method === 'job') run(news.job);
      },
      interrupted: abandonAll,
      failed(error) {
        end();
        reject(error);
      },
    });
    signal?.addEventListener('abort', stop);
  });
}

module.exports = { makeQueue };
